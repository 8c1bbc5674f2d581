"""The default, --compress auto: which codec a family gets, and what the cache then holds."""

import json
import time

import harness
import preloaded
import pytest
from harness import hfcache
from libhfcache import Client
from store_files import FAMILY, REGION, TABLE, StoreFile

TIERS = ("--l1-size=1M", "--l2-size=8M")


def get_compression(daemon):
    """Returns each family's report on its compression, by the family's name."""
    families = json.loads(hfcache("top", daemon, "--json").stdout)["families"]
    return {family["family"]: family["compression"] for family in families}


def test_a_mount_compresses_as_it_fills_and_across_a_restart(mount, origin, slow_origin):
    small = StoreFile(origin, f"{FAMILY}/small", "3M", block_size="64K")
    large = StoreFile(origin, f"{FAMILY}/large", "12M", block_size="64K", seed=1)
    mounted = mount(slow_origin(origin, latency=0.003).path, "--direct-io", *TIERS)
    small.read(mounted)
    assert mounted.stats()["l2CacheSize"] >= sum(block.size for block in small.data)
    report = get_compression(mounted)["f"]
    assert report["codec"] != "none" and report["ratio"] > 2 and report["missMicros"] >= 3000

    hfcache("reload", mounted)
    large.read(mounted)
    assert small.misses(mounted) == large.misses(mounted) == 0


def test_each_family_gets_the_codec_that_pays_for_its_client(serve, cleanup, workdir):
    daemon = serve(*TIERS)
    client = cleanup.enter_context(Client(daemon))
    client.wait_until_attached()
    cases = {
        "snappy": ({"codec": "snappy"}, "split-zstd"),
        "gzip": ({"codec": "gz"}, "none"),
        "random": ({"rows": "random"}, "none"),
    }
    for family, (options, _) in cases.items():
        path = harness.sample(workdir / family, "256K", block_size="64K", **options)
        file = client.open_file(f"{TABLE}/{REGION}/{family}/a", path.read_bytes())
        for offset, length in preloaded.as_hbase_reads(harness.data_blocks(path))[::-2]:
            assert file.read(offset, length) < length
            time.sleep(0.02)  # the origin's latency
            file.submit_all([(offset, length)])

    reports = get_compression(daemon)
    for family, (_, expected_codec) in cases.items():
        assert reports[family]["codec"] == expected_codec
        assert reports[family]["missMicros"] >= 20_000


@pytest.mark.parametrize("engine", ["offheap", "file"])
def test_written_blocks_are_compressed_without_a_trailer(mount, origin, workdir, engine):
    file = StoreFile(workdir, f"{FAMILY}/written", "14M", block_size="64K")
    (origin / FAMILY).mkdir(parents=True)
    mounted = mount(origin, "--direct-io", "--cache-data-on-write", *TIERS, engine=engine)
    (mounted / file.name).write_bytes(file.path.read_bytes())
    mounted.settle()
    assert mounted.cached(file.name) == len(file.data)
    assert file.misses(mounted) == 0
