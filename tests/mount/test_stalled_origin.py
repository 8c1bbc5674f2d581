"""What is cached stays within reach while the origin does not answer."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from store_files import FAMILY, StoreFile

# Far beyond any hit on a loaded machine; the stall itself never ends within it.
PATIENCE = 20


@pytest.mark.parametrize("options", [[], ["--direct-io"]], ids=["paged", "direct"])
def test_hits_are_served_past_64_stuck_readers(mount, slow_origin, origin, options):
    hot, cold = StoreFile(origin, "hot"), StoreFile(origin, "cold", "32M", seed=2)
    scattered = sorted(cold.data)[::24][:64]
    slow = slow_origin(origin)
    mounted = mount(slow, "--attr-timeout=0.2", *options)

    def hit():
        os.posix_fadvise(hits.fd, 0, 0, os.POSIX_FADV_DONTNEED)
        hits.read_blocks(hot.data)
        os.fstat(hits.fd)

    with hot.open(mounted) as hits, cold.open(mounted) as misses, ThreadPoolExecutor(65) as pool:
        for reader in (hits, misses):
            os.posix_fadvise(reader.fd, 0, 0, os.POSIX_FADV_RANDOM)
        hit()
        misses.read_blocks(sorted(cold.data)[-1:])
        with slow.stalled():
            stuck = [pool.submit(misses.read_blocks, [block]) for block in scattered]
            wait_until(lambda: slow.panel.stalled >= 64, "the readers to get stuck")
            for _ in range(2):
                pool.submit(hit).result(PATIENCE)
                time.sleep(0.3)
            assert not any(each.done() for each in stuck)
        for each in stuck:
            each.result()
    assert mounted.stats()["staleAttributeCount"] > 0


def test_a_hit_does_not_wait_for_a_policy_that_is_in_doubt(mount, slow_origin, origin):
    """After this rename the table's schema must be read again."""
    hot = StoreFile(origin, f"old/{FAMILY}/hot")
    slow = slow_origin(origin)
    mounted = mount(slow, "--direct-io")
    with hot.open(mounted) as reader, ThreadPoolExecutor(1) as pool:
        reader.read_blocks(hot.data)
        os.rename(mounted / "old", mounted / "new")
        with slow.stalled():
            pool.submit(reader.read_blocks, hot.data).result(PATIENCE)


def test_a_stuck_lookup_does_not_hold_up_its_directory(mount, slow_origin, origin):
    for name in "ab":
        (origin / name).mkdir()
    slow = slow_origin(origin)
    mounted = mount(slow, "--attr-timeout=60")
    os.stat(mounted)
    with ThreadPoolExecutor(2) as pool:
        with slow.stalled():
            lookups = [pool.submit(os.stat, mounted / name) for name in "ab"]
            wait_until(lambda: slow.panel.stalled == 2, "both lookups to reach the origin")
        for each in lookups:
            each.result()


def test_a_change_of_policy_does_not_wait_for_reads_in_flight(mount, slow_origin, origin):
    """Dropping a file's pages waits for its reads, so it must not hold up those of others."""
    hot, cold = StoreFile(origin, "a/hot"), StoreFile(origin, "b/cold", seed=2)
    slow = slow_origin(origin)
    mounted = mount(slow)
    hot.read(mounted)
    with cold.open(mounted) as reader, ThreadPoolExecutor(3) as pool:
        with slow.stalled(metadata=False):
            stuck = pool.submit(reader.read_blocks, cold.data[:1])
            wait_until(lambda: slow.panel.stalled, "the reader to get stuck")
            change = pool.submit(mounted.set_policy, "b", BLOCKCACHE="false")
            time.sleep(0.2)
            assert pool.submit(mounted.stats).result(PATIENCE)["readCount"] > 0
        stuck.result(PATIENCE)
        change.result(PATIENCE)
