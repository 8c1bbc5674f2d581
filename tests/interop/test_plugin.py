"""The Hadoop plug-in, over real HDFS and local files: its promises one by one."""

import base64
import grp
import os
import shutil
import time
import uuid
import zlib
from pathlib import Path

import harness
import java
import pytest
from harness import NOBODY, Reader, wait_until
from hbase_cluster import is_timeout_warning, setting
from hdfs_cluster import HdfsCluster

NAME = "0123456789abcdef0123456789abcdef"
FAMILY = f"data/default/t/{NAME}/f"
FILE_CALLS = ("getblocklocations", "getfileinfo", "getlocatedfileinfo")
STORES = ("hdfs", "file", "viewfs", "plain")
BARE_SETTINGS = {"fs.plain.impl": "PlainFileSystem"}

# test_region_server.py and test_hbase_on_hdfs.py run the plug-in on both stacks.
STACKS = harness.scaled([java.Stack.HBASE3], list(java.Stack))


@pytest.fixture(scope="module", params=STACKS)
def stack(request):
    return request.param


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory, stack):
    with HdfsCluster(tmp_path_factory.mktemp("hdfs"), "zones", datanodes=3, stack=stack) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def client(tmp_path_factory, stack):
    with java.Program(tmp_path_factory.mktemp("client"), "HadoopClient", stack=stack) as program:
        yield program


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Two HFiles that differ only in their first block."""
    first = harness.sample(tmp_path_factory.mktemp("samples") / "first", "3M")
    second = first.with_name("second")
    second.write_bytes(first.read_bytes()[:100] + b"second" + first.read_bytes()[106:])
    return first, second


class Site:
    """A directory in one of STORES, and a client that reads it through `daemon`."""

    def __init__(self, hdfs, client, store, workdir):
        self.hdfs, self.client = hdfs, client
        self.is_local = store in ("file", "plain")
        self.root = f"{workdir}/hbase" if self.is_local else f"/{uuid.uuid4()}/hbase"
        self.url, self.store_settings = {
            "hdfs": (hdfs.url, {}),
            "webhdfs": (f"webhdfs://{hdfs.web_addresses[0]}", {}),
            "file": ("file://", {}),
            "plain": ("plain://", {"hfcache.fs.plain.impl": "PlainFileSystem"}),
            "viewfs": ("viewfs://view", {"fs.viewfs.mounttable.view.linkFallback": hdfs.url + "/"}),
        }[store]
        if not self.is_local:
            hdfs.call("mkdirs", self.root)

    def use_daemon(self, daemon):
        self.daemon = daemon
        self.settings = java.plugin_settings(self.url + self.root, daemon) | self.store_settings
        return self

    def get_path(self, name=NAME):
        return f"{self.root}/{name}"

    def put(self, source, name=NAME, mtime=1000):
        """Writes a file without the plug-in. `mtime` is in milliseconds."""
        path = self.get_path(name)
        if self.is_local:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)
            os.utime(path, (mtime / 1000, mtime / 1000))
        else:
            self.hdfs.put(source, path, replication=1)
            self.client.call("setTimes", self.hdfs.url, path, mtime)

    def open(self, name=NAME, user="", settings=None):
        settings = self.settings if settings is None else settings
        return self.client.call("open", self.url + "/", self.get_path(name), settings, user)

    def change(self, operation, name, argument=""):
        """Changes a file or a directory through the plug-in."""
        arguments = (operation, self.get_path(name), argument)
        self.client.call("change", self.url + "/", self.settings, *arguments)

    def create_output(self, name, uses_builder=False, settings=None):
        settings = self.settings if settings is None else settings
        self.client.call(
            "createOutput", self.url + "/", settings, self.get_path(name), uses_builder
        )

    def wait_for_written_file(self, name, expected):
        """Waits for the commit of the file, and asserts that it is read from the cache."""
        block_count = len(harness.data_blocks(expected))
        wait_until(lambda: self.count_cached_blocks(name) == block_count, f"the commit of {name}")
        self.assert_is_cached(name, expected)

    def assert_is_cached(self, name, expected):
        stream = self.open(name)
        # The tail is read once. Hadoop's buffers and checksums add to it.
        wait_until(lambda: self.verify(stream, expected) <= 32 << 10, "reads without a miss")
        assert self.daemon.stats()["blockCacheDataMissCount"] == 0

    def verify(self, stream, expected):
        """Reads the whole file, which must be right. Returns the bytes read from the origin."""
        return self.client.call("verify", stream, expected)

    def warm(self, stream, expected):
        """Reads the file until none of it comes from the origin."""
        wait_until(lambda: self.verify(stream, expected) == 0, "reads without a miss")
        return stream

    def count_cached_blocks(self, name=""):
        is_mount = isinstance(self.daemon, harness.Mount)
        return self.daemon.cached(name if is_mount else self.get_path(name))

    def get_log(self, level):
        """The plug-in's messages about `daemon`, without those that a busy machine causes."""
        lines = self.client.log.read_text().splitlines()
        own = [line for line in lines if f" {level} hfcache" in line and str(self.daemon) in line]
        return [line.split(": ", 1)[1] for line in own if not is_timeout_warning(line)]


@pytest.fixture
def create_site(hdfs, client, workdir, samples, serve, mount):
    """create_site(store, *options) returns a Site that holds samples[0] as NAME."""

    def create(store="hdfs", *options, is_mount=False, **daemon_settings):
        site = Site(hdfs, client, store, workdir)
        site.put(samples[0])
        if not is_mount:
            return site.use_daemon(serve(*options, **daemon_settings))
        origin = hdfs.url + site.root
        return site.use_daemon(mount(origin, *options, env=hdfs.environment, **daemon_settings))

    yield create
    client.call("closeAll")


@pytest.fixture
def site(create_site):
    return create_site()


# Streams


def test_a_stream_behaves_as_that_of_hdfs(create_site, client, samples):
    site = create_site(start=False)
    size, calls = samples[0].stat().st_size, harness.scaled(200, 3000)

    def exercise(stream):
        return client.call("exercise", stream, size, 1, calls)

    expected = exercise(site.open(settings={}))
    assert exercise(site.open()) == expected

    site.daemon.start()
    wait_until(lambda: site.get_log("INFO"), "the plug-in to attach")
    assert exercise(site.open()) == expected

    site.warm(site.open(), samples[0])
    before = client.call("hdfsBytes")
    assert exercise(site.open()) == expected
    assert client.call("hdfsBytes") == before


def test_only_hfiles_are_cached(site, client, samples):
    expected = {
        f"{FAMILY}/{NAME}": True,
        f"{FAMILY}/{NAME}_SeqId_7_": True,
        f"archive/{FAMILY}/{NAME}": True,
        f"mobdir/{FAMILY}/{NAME}20250101{NAME}_{NAME}": True,
        "hudi/.hoodie/metadata/files/é😀 +%2C;=_0-1-2.hfile": True,
        f"data/default/t/{NAME}/.tmp/f/{NAME}": True,
        f"{FAMILY}/{NAME}.{NAME}": False,
        f"{FAMILY}/t={NAME}-{NAME}": False,
        f"data/default/t/{NAME}/recovered.edits/0000000000000000005": False,
        "WALs/host,16020,1/host%2C16020%2C1.2": False,
        f"../hbase2/{NAME}": False,
    }
    for name, is_cached in expected.items():
        site.put(samples[0], name)
        stream = site.open(name)
        assert client.call("isCachedStream", stream) == is_cached, name
        if is_cached:
            site.warm(stream, samples[0])
            assert site.count_cached_blocks(name) > 0
    site.hdfs.call("snapshot", site.root, "s")
    assert not client.call("isCachedStream", site.open(f".snapshot/s/{NAME}"))
    assert site.get_log("WARN") == []


def test_read_statistics_count_only_misses(site, client, samples):
    cold = site.open()
    site.warm(cold, samples[0])
    assert client.call("getReadStatistics", cold) >= samples[0].stat().st_size // 2
    warm = site.open()
    assert site.verify(warm, samples[0]) == client.call("getReadStatistics", warm) == 0


def test_a_hit_allocates_nothing(site, client, samples):
    stream, round_count = site.warm(site.open(), samples[0]), 10_000
    assert client.call("measureAllocation", stream, round_count) < round_count


def count_block_reads(hdfs):
    return sum(hdfs.call("countBlockReads", port) for port in hdfs.call("dataNodes"))


def test_a_scan_of_a_partly_cached_file_makes_one_request(site, hdfs, client, samples):
    expected, run_length = samples[0].read_bytes(), 256 << 10
    offsets = range(run_length, len(expected) - run_length, 2 * run_length)
    stream = site.open()

    def are_runs_cached():
        for offset in offsets:
            client.call("readAt", stream, offset, run_length)
        return site.count_cached_blocks() >= 3 * len(offsets)

    wait_until(are_runs_cached)
    before = count_block_reads(hdfs)
    with site.daemon.counting() as counted:
        assert base64.b64decode(client.call("read", stream, len(expected))) == expected
    client.call("close", stream)
    assert counted["preloadReadBytes"] > len(expected) // 4
    # A DataNode counts a read after it has ended, so the last positioned read may be included.
    assert wait_until(lambda: count_block_reads(hdfs) - before) <= 2


def test_consecutive_positioned_reads_share_requests(site, hdfs, client, samples):
    stream, before = site.open(), count_block_reads(hdfs)
    wait_until(lambda: client.call("readAt", stream, 0, 100_000) and site.count_cached_blocks())
    read_count = client.call("scanWithPositionedReads", stream, samples[0], 4000)
    assert count_block_reads(hdfs) - before < 0.9 * read_count
    # Bytes that were read ahead are admitted once they are read.
    wait_until(lambda: site.count_cached_blocks() > len(harness.data_blocks(samples[0])) // 2)


def test_an_erasure_coded_file_is_cached(site, hdfs, samples):
    hdfs.call("erasureCode", site.get_path("striped"))
    site.put(samples[0], f"striped/{NAME}")
    site.warm(site.open(f"striped/{NAME}"), samples[0])
    assert site.count_cached_blocks("striped") == len(harness.data_blocks(samples[0]))


def test_a_compaction_uses_hits_and_submits_nothing(site, client, samples):
    site.warm(site.open(), samples[0])
    site.put(samples[0], f"cold/{NAME}")
    warm, cold = site.open(), site.open(f"cold/{NAME}")
    for stream in (warm, cold):
        client.call("setDropBehind", stream, True)
    with site.daemon.counting() as counted:
        assert site.verify(warm, samples[0]) == 0
        assert site.verify(cold, samples[0]) > samples[0].stat().st_size // 2
    assert counted["blockCacheDataHitCount"] == 0
    assert counted["clientSubmittedBytes"] < 100_000  # the tail
    assert site.count_cached_blocks("cold") == 0


def test_a_file_being_written_is_read_to_its_end_and_not_cached(site, hdfs, client, samples):
    site.warm(site.open(), samples[0])
    hdfs.call("append", samples[1], site.get_path())
    expected = samples[0].read_bytes() + samples[1].read_bytes()
    stream = site.open()
    assert not client.call("isCachedStream", stream)
    assert base64.b64decode(client.call("read", stream, len(expected) + 1)) == expected


def test_interrupts_close_nothing(site, client, samples):
    stream = site.warm(site.open(), samples[0])
    before = client.call("hdfsBytes")
    client.call("readUnderInterrupts", stream, samples[0], 5000)
    assert client.call("hdfsBytes") == before


@pytest.mark.parametrize("is_leaked", [False, True], ids=["closed", "leaked"])
def test_a_stream_releases_its_file(site, client, samples, is_leaked):
    site.daemon.set_policy(site.root, EVICT_BLOCKS_ON_CLOSE="true")
    stream = site.warm(site.open(), samples[0])
    assert site.count_cached_blocks() > 0
    if is_leaked:
        client.call("leak", stream)
    else:
        assert client.call("closeDuringReads", stream) == ["Stream closed"] * 4
    wait_until(lambda: site.count_cached_blocks() == 0, "the eviction on close")


# Writes


@pytest.fixture
def create_writing_site(create_site):
    """As `create_site`, with every written block cached, and with the plug-in attached."""

    def create(store="hdfs", **daemon_settings):
        site = create_site(store, "--cache-data-on-write=true", **daemon_settings)
        site.change("delete", NAME)
        wait_until(lambda: site.get_log("INFO"), "the plug-in to attach")
        return site

    return create


@pytest.mark.parametrize("store", STORES)
def test_a_written_file_is_cached_from_its_close_on(create_writing_site, client, samples, store):
    site = create_writing_site(store)
    for uses_builder in (False, True):
        name = f"{uses_builder}/.tmp/{NAME}"
        site.create_output(f"bare/{NAME}", uses_builder, site.store_settings | BARE_SETTINGS)
        expected_description = client.call("describeOutput")
        client.call("closeOutput")

        site.create_output(name, uses_builder)
        assert client.call("describeOutput") == expected_description
        assert client.call("writeOutput", samples[0]) == samples[0].stat().st_size
        client.call("syncOutput")
        assert site.count_cached_blocks(name) == 0
        client.call("closeOutput")
        client.call("closeOutput")
        site.wait_for_written_file(name, samples[0])
        site.change("rename", name, site.get_path(f"{uses_builder}/{NAME}"))
        site.wait_for_written_file(f"{uses_builder}/{NAME}", samples[0])

    site.create_output("WALs/host,16020,1/host%2C16020%2C1.2", uses_builder=True)
    assert not client.call("isCachedOutput")
    client.call("closeOutput")


def test_a_write_keeps_its_layout_in_hdfs(create_writing_site, hdfs, client, samples):
    site = create_writing_site()
    hdfs.call("erasureCode", site.get_path("unused"))  # It enables the policy.

    def write_file(name, favored_port=0, ec_policy=""):
        path = site.get_path(name)
        client.call("createHdfsOutput", site.url, site.settings, path, favored_port, ec_policy)
        client.call("writeOutput", samples[0])
        client.call("closeOutput")
        site.wait_for_written_file(name, samples[0])
        return client.call("getHdfsLayout", site.url, path)

    for port in hdfs.call("dataNodes"):
        assert write_file(f"{port}/{NAME}", port) == [1, "WARM", "", [f"127.0.0.1:{port}"]]
    assert write_file(f"striped/{NAME}", ec_policy="XOR-2-1-1024k")[2] == "XOR-2-1-1024k"


@pytest.mark.parametrize("failure", ["replaced", "failed close", "leaked"])
def test_a_failed_write_leaves_nothing(create_writing_site, client, samples, failure):
    site = create_writing_site("plain" if failure == "failed close" else "hdfs")
    site.create_output(NAME, settings=site.settings | {"plain.close.fails": True})
    client.call("writeOutput", samples[0])
    wait_until(lambda: site.daemon.stats()["blockCacheCount"] > 0, "the provisional blocks")
    if failure == "replaced":
        site.put(samples[1])
    if failure == "leaked":
        client.call("leakOutput")
    else:
        with pytest.raises(RuntimeError, match="File does not exist|plain.close.fails"):
            client.call("closeOutput")
    wait_until(lambda: site.daemon.stats()["blockCacheCount"] == 0, "the blocks to be dropped")
    if failure == "replaced":
        site.verify(site.open(), samples[1])


@pytest.mark.parametrize("engine", ["offheap", "file"])
def test_written_plaintext_is_cached_only_in_ram(
    create_writing_site, hdfs, client, samples, engine
):
    site = create_writing_site(engine=engine)
    hdfs.call("encrypt", site.get_path("zone"))
    site.settings["hadoop.security.key.provider.path"] = f"jceks://file{hdfs.directory}/keys.jceks"
    for name in (f"zone/{NAME}", NAME):
        site.create_output(name, uses_builder=True)
        client.call("writeOutput", samples[0])
        client.call("closeOutput")
    site.wait_for_written_file(NAME, samples[0])  # The daemon has then seen the first file too.
    if engine == "offheap":
        site.wait_for_written_file(f"zone/{NAME}", samples[0])
    else:
        assert site.daemon.stats()["clientSubmittedBytes"] < 1.5 * samples[0].stat().st_size
        assert site.count_cached_blocks("zone") == 0
    without_cache = {name: site.settings[name] for name in site.settings if "security" in name}
    site.verify(site.open(f"zone/{NAME}", settings=without_cache), samples[0])


def test_a_write_outlasts_the_daemon(create_writing_site, client, samples):
    site = create_writing_site()
    site.create_output(NAME)
    site.daemon.kill()
    client.call("writeOutput", samples[0])
    client.call("closeOutput")
    site.verify(site.open(settings={}), samples[0])


# The NameNode


def test_a_hit_makes_no_namenode_call_and_an_open_makes_two(site, hdfs, samples):
    stream = site.warm(site.open(), samples[0])

    def count_calls():
        counts = hdfs.call("countNameNodeCalls")
        return sum(counts.get(method, 0) for method in FILE_CALLS)

    before = count_calls()
    for _ in range(3):
        assert site.verify(stream, samples[0]) == 0
    assert count_calls() == before

    for _ in range(5):
        assert site.verify(site.open(), samples[0]) == 0
    assert count_calls() == before + 5 * 2


def test_block_locations_fetched_after_a_replacement_belong_to_the_opened_file(
    site, hdfs, client, samples
):
    """With this prefetch size, the stream asks the NameNode for the second block when it reads."""
    path, block_size = site.get_path(), 1 << 20
    original = samples[0].read_bytes()
    hdfs.put(original, path, block_size)
    stream = site.open(settings=site.settings | {"dfs.client.read.prefetch.size": block_size})
    hdfs.call("rename", path, site.get_path("archived"))
    hdfs.put(original[::-1], path, block_size)
    assert base64.b64decode(client.call("read", stream, len(original))) == original


def test_reads_from_hdfs_avoid_a_decommissioned_datanode(create_site, hdfs, client, samples):
    site = create_site(start=False)
    hdfs.put(samples[0], site.get_path())
    ports, read_count = hdfs.call("dataNodes"), 10

    def count_reads_by_port():
        return {port: hdfs.call("countBlockReads", port) for port in ports}

    for decommissioned in ports:
        before = count_reads_by_port()
        expected_total = sum(before.values()) + read_count
        hdfs.call("setDecommissioned", decommissioned, True)
        try:
            for _ in range(read_count):
                stream = site.open()
                assert client.call("isCachedStream", stream)
                client.call("readAt", stream, 0, 4096)
        finally:
            hdfs.call("setDecommissioned", decommissioned, False)
        wait_until(
            lambda total=expected_total: sum(count_reads_by_port().values()) >= total,
            "the DataNodes to count the reads",
        )
        assert count_reads_by_port()[decommissioned] == before[decommissioned]


def test_the_spelling_of_the_host_does_not_matter(site, hdfs, client, samples):
    site.warm(site.open(), samples[0])
    upper_url, numeric_url = (
        hdfs.url.replace("localhost", each) for each in ("LOCALHOST", "127.0.0.1")
    )
    for url, path_url in (
        (upper_url, hdfs.url),
        (hdfs.url, upper_url),
        (upper_url, upper_url),
        (numeric_url, numeric_url),
    ):
        stream = client.call("open", url, path_url + site.get_path(), site.settings, "")
        assert site.verify(stream, samples[0]) == 0


# Identity


@pytest.mark.parametrize("store", STORES)
def test_a_replaced_file_never_gets_the_old_bytes(create_site, hdfs, samples, store):
    """The replacement has the same size and tail, and where the store has more, the same mtime."""
    site = create_site(store)
    old_stream = site.warm(site.open(), samples[0])
    if not site.is_local:
        hdfs.call("rename", site.get_path(), site.get_path("archived"))
    site.put(samples[1], mtime=3000 if store == "plain" else 1000)
    site.verify(site.open(), samples[1])
    if not site.is_local:
        site.verify(old_stream, samples[0])


@pytest.mark.parametrize("store", ["file", "webhdfs"])
def test_a_stream_that_reads_by_path_caches_no_other_file(
    create_site, hdfs, client, samples, workdir, store
):
    """The daemon is not told of the rename, which changes neither the file's name nor its times."""
    site = create_site(store)
    site.put(samples[0], f"old/{NAME}")
    old_stream = site.open(f"old/{NAME}")

    def is_first_block_cached():
        client.call("readAt", old_stream, 0, 100_000)
        return site.count_cached_blocks() > 0

    wait_until(is_first_block_cached, "the file to be identified")
    if site.is_local:
        os.rename(site.get_path("old"), site.get_path("new"))
    else:
        hdfs.call("rename", site.get_path("old"), site.get_path("new"))
    site.put(harness.sample(workdir / "other", "3M", seed=7), f"old/{NAME}")
    client.call("readAt", old_stream, 1 << 20, 1 << 20)
    site.warm(site.open(f"new/{NAME}"), samples[0])


def test_the_twin_of_a_file_in_another_cluster_is_not_read(
    site, hdfs, client, samples, workdir, cleanup, mount
):
    """Clusters number their files alike, and these two also have the same size, mtime and tail."""
    path, theirs = site.get_path(), cleanup.enter_context(HdfsCluster(workdir / "theirs"))
    theirs.call("mkdirs", site.root)
    ids_to_skip = hdfs.call("fileId", path) - theirs.call("fileId", site.root) - 1
    theirs.call("mkdirsIn", site.root, list(map(str, range(ids_to_skip))))
    theirs.put(samples[1], path)
    client.call("setTimes", theirs.url, path, 1000)
    assert theirs.call("fileId", path) == hdfs.call("fileId", path)

    site.warm(site.open(), samples[0])
    their_settings = java.plugin_settings(theirs.url + site.root, site.daemon)
    site.verify(client.call("open", theirs.url, path, their_settings, ""), samples[1])

    site.use_daemon(mount(theirs.url + site.root, env=theirs.environment))
    assert site.verify(site.open(), samples[0]) > 0
    wait_until(lambda: site.get_log("WARN"), "the refusal")
    assert f"it is a mount of {theirs.url}" in site.get_log("WARN")[0]


@pytest.mark.parametrize("store", STORES)
def test_a_file_stays_cached_until_it_is_deleted(create_site, samples, store):
    """The renames are those of a flush, of archiving, and of a table's directory."""
    site = create_site(store)
    name = f"data/default/t/{NAME}/.tmp/f/{NAME}"
    site.put(samples[0], name)
    site.warm(site.open(name), samples[0])
    block_count = len(harness.data_blocks(samples[0]))

    def assert_is_cached(name):
        assert site.count_cached_blocks(name) == site.count_cached_blocks() == block_count
        # Without a file id, the tail is read again. Hadoop's buffers and checksums add to it.
        assert site.verify(site.open(name), samples[0]) <= (0 if store == "hdfs" else 32 << 10)

    site.change("rename", name, site.get_path(f"{FAMILY}/{NAME}"))
    assert_is_cached(f"{FAMILY}/{NAME}")
    site.change("touch", f"{FAMILY}/{NAME}")
    site.change("rename", f"{FAMILY}/{NAME}", site.get_path(f"archive/{FAMILY}/{NAME}"))
    assert_is_cached(f"archive/{FAMILY}/{NAME}")
    site.change("rename", "archive/data", site.get_path("moved/data"))
    assert_is_cached(f"moved/{FAMILY}/{NAME}")

    site.change("delete", "moved")
    wait_until(lambda: site.count_cached_blocks() == 0, "the deletion")
    site.warm(site.open(), samples[0])
    site.change("overwrite", NAME, samples[1])
    wait_until(lambda: site.count_cached_blocks() == 0, "the overwrite")


# Permissions


def test_hdfs_decides_who_may_read(site, hdfs, samples):
    hdfs.call("own", site.get_path(), "owner", "staff", 0o600)
    site.warm(site.open(), samples[0])
    assert site.verify(site.open(user="owner"), samples[0]) == 0
    with pytest.raises(RuntimeError, match="Permission denied: user=stranger"):
        site.open(user="stranger")


@pytest.mark.parametrize("engine", ["offheap", "file"])
def test_plaintext_reaches_neither_a_device_nor_a_reader_without_the_key(
    create_site, hdfs, samples, engine
):
    site = create_site(engine=engine)
    hdfs.call("encrypt", site.get_path("zone"))
    site.put(samples[0], f"zone/{NAME}")
    keys = "hadoop.security.key.provider.path"
    with_key = site.settings | {keys: f"jceks://file{hdfs.directory}/keys.jceks"}
    stream = site.open(f"zone/{NAME}", settings=with_key)
    if engine == "offheap":
        site.warm(stream, samples[0])
    else:
        site.verify(stream, samples[0])
        site.warm(site.open(), samples[0])  # The daemon has then seen all earlier ranges.
        assert site.count_cached_blocks("zone") == 0

    without_key = site.settings | {
        keys: f"jceks://file{hdfs.directory}/none.jceks",
        "dfs.client.ignore.namenode.default.kms.uri": "true",
        "dfs.client.context": "without",
    }
    with pytest.raises(RuntimeError, match="(?i)key"):
        site.open(f"zone/{NAME}", settings=without_key)


# A mount's daemon


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_the_plugin_and_a_mount_share_one_cache(create_site, hdfs, samples, scheme):
    site = create_site("hdfs", "--direct-io", is_mount=True, start=False)
    if scheme == "webhdfs":
        site.daemon.origin = f"webhdfs://{hdfs.web_addresses[0]}{site.root}"
    site.put(samples[0], f"other/{NAME}")
    mounted = site.daemon.start()
    blocks = harness.data_blocks(samples[0])

    site.warm(site.open(), samples[0])
    with mounted.counting() as counted, Reader(mounted / NAME, samples[0]) as reader:
        reader.read_blocks(blocks)
    assert counted["blockCacheDataHitCount"] >= len(blocks)
    assert counted["blockCacheDataMissCount"] == 0

    with Reader(mounted / "other" / NAME, samples[0]) as reader:
        reader.read_blocks(harness.blocks(samples[0]))
    assert site.verify(site.open(f"other/{NAME}"), samples[0]) <= 32 << 10  # the tail

    # Open streams do not keep the mount busy.
    mounted.stop()


def test_a_trusted_reader_fills_the_cache_of_a_mount(create_site, samples, workdir, root, stack):
    """Its misses are hedged reads, in this JVM because hedging applies to a whole process."""
    group = grp.getgrgid(NOBODY.gid).gr_name
    site = create_site("hdfs", "--allow-other", f"--trusted-group={group}", is_mount=True)
    site.hdfs.put(samples[0], site.get_path())
    site.settings |= {
        "dfs.client.hedged.read.threadpool.size": 2,
        "dfs.client.hedged.read.threshold.millis": 0,
    }
    # The capability lets the other user read the class path and write the JVM's directory.
    prefix = ["setpriv", f"--reuid={NOBODY.uid}", f"--regid={NOBODY.gid}", "--clear-groups"]
    prefix += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    with java.Program(workdir / "jvm", "HadoopClient", prefix=prefix, stack=stack) as site.client:
        site.warm(site.open(), samples[0])
        assert site.client.call("countHedgedReads") > 0
    assert site.get_log("INFO")[0].endswith("without the permission to insert")
    stats = site.daemon.stats()
    assert stats["clientSubmittedBytes"] == 0 < stats["originReadBytes"]


# Policy


def test_a_prefetch_pauses_in_a_full_cache_and_resumes_in_idle_space(create_site, workdir):
    options = ("--l1-size=4M", "--l2-size=16M", "--compress=none", "--prefetch-blocks-on-open")
    site = create_site("file", *options)
    large = harness.sample(workdir / "large", "48M", rows="random")
    small = harness.sample(workdir / "small", "8M", rows="random", seed=2)
    for name, source in (("large", large), ("small", small)):
        site.put(source, f"{name}/{NAME}")
    site.client.call("readAt", site.open(f"large/{NAME}"), 0, 1)
    wait_until(lambda: site.daemon.stats()["prefetchBytes"] > 15 << 20, "a full cache")
    site.client.call("readAt", site.open(f"small/{NAME}"), 0, 1)
    time.sleep(0.5)  # No metric shows a pause. On a slow machine, this only fetches less.
    assert site.daemon.stats()["prefetchBytes"] < 24 << 20

    site.change("delete", f"large/{NAME}")
    block_count = len(harness.data_blocks(small))
    wait_until(lambda: site.count_cached_blocks("small") == block_count, "the prefetch to resume")


def test_xattrs_in_hdfs_set_the_policy_of_a_daemon_without_a_mount(site, hdfs, samples):
    for directory, name in (("bypassed", "BLOCKCACHE"), ("eager", "PREFETCH_BLOCKS_ON_OPEN")):
        site.put(samples[0], f"{directory}/{NAME}")
        value = str(directory == "eager").lower()
        hdfs.call("setXattr", site.get_path(directory), f"user.hfcache.{name}", value)

    # The daemon learns of each setting only after the file has been opened.
    site.client.call("readAt", site.open(f"eager/{NAME}"), 0, 1)
    site.verify(site.open(f"bypassed/{NAME}"), samples[0])
    block_count = len(harness.data_blocks(samples[0]))
    wait_until(lambda: site.count_cached_blocks("eager") == block_count, "the prefetch")
    assert setting(site.get_path("bypassed"), "BLOCKCACHE", site.daemon) == (
        "false",
        "origin xattr",
    )
    wait_until(lambda: site.count_cached_blocks("bypassed") == 0, "the eviction")


def test_a_program_under_no_cache_blocks_admits_no_data_block(create_site, samples, stack):
    site = create_site("file")
    words = [f"{name}={value}" for name, value in site.settings.items()]
    reader = java.command("PluginLoading", java.plugin_jar(), site.get_path(), *words, stack=stack)
    harness.hfcache("run", "--no-cache-blocks", "--", *reader)
    assert site.daemon.stats()["clientSubmittedBytes"] >= samples[0].stat().st_size
    assert site.count_cached_blocks() == 0


# Failures and settings


@pytest.mark.parametrize("is_mount", [False, True], ids=["serve", "mount"])
def test_reads_outlast_the_daemon_and_each_change_is_logged_once(create_site, samples, is_mount):
    site = create_site(is_mount=is_mount)
    stream = site.warm(site.open(), samples[0])
    assert site.get_log("INFO")[0].startswith("Attached to hfcache at ")

    site.daemon.kill()
    site.verify(stream, samples[0])
    wait_until(lambda: site.get_log("WARN"), "the plug-in to detach")
    wait_until(lambda: site.verify(site.open(), samples[0]) > 0, "reads from HDFS")

    site.daemon.start()
    site.warm(stream, samples[0])
    wait_until(lambda: site.get_log("INFO")[-1].startswith("Reattached"), "the log line")
    (warning,) = site.get_log("WARN")
    assert warning.startswith("Detached from hfcache at ")


def test_the_origin_defaults_to_the_root_directory_of_hbase(site, hdfs, samples):
    del site.settings["hfcache.origin"]
    site.settings |= {"fs.defaultFS": hdfs.url, "hbase.rootdir": site.root + "/"}
    site.warm(site.open(), samples[0])


@pytest.mark.parametrize(
    ("origin", "message"),
    [
        ("hbase", "must be like hdfs://NAMESERVICE/hbase"),
        ("{url}/hbsae", "matches none of the store files"),
        ("hdfs://127.0.0.1:1{root}", "matches none of the store files"),
    ],
)
def test_a_wrong_origin_is_named_once_and_harmless(create_site, client, samples, origin, message):
    site = create_site(start=False)
    site.settings["hfcache.origin"] = origin.format(url=site.url, root=site.root)
    for _ in range(2):
        stream = site.open()
        assert not client.call("isCachedStream", stream)
        site.verify(stream, samples[0])
    (warning,) = site.get_log("WARN")
    assert message in warning


@pytest.mark.parametrize("can_load", [True, False], ids=["fallback", "failure"])
def test_the_library_loads_despite_noexec_and_the_jvm_exits(
    create_site, samples, workdir, root, stack, can_load
):
    site = create_site("file")
    noexec, home = workdir / "noexec", workdir / "home"
    noexec.mkdir()
    home.mkdir()
    properties = {"java.io.tmpdir" if can_load else "hfcache.tmpdir": noexec, "user.home": home}
    words = [f"{name}={value}" for name, value in site.settings.items()]
    arguments = (java.plugin_jar(), site.get_path(), *words)
    script = 'mount -t tmpfs -o noexec none "$0" && "$@" && ls -A "$0"'
    done = harness.run(
        *("unshare", "--mount", "sh", "-c", script, noexec),
        *java.command("PluginLoading", *arguments, properties=properties, stack=stack),
    )

    streams = [line.split() for line in done.stdout.splitlines()]
    assert [int(crc) for _, crc in streams] == [zlib.crc32(samples[0].read_bytes())] * 2
    assert [name == "CachedInputStream" for name, _ in streams] == [can_load] * 2
    assert done.stderr.count("cannot load hfcache-jni.so") == (0 if can_load else 2)
    assert (site.count_cached_blocks() > 0) == can_load
