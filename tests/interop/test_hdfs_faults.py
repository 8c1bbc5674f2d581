"""Checked reads through a real mount, while parts of HDFS fail."""

import contextlib
import errno
import json
import os
import socket
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import harness
import pytest
from harness import MIB, Reader, wait_until
from hdfs_cluster import HdfsCluster
from hdfs_reading import read_at_random, reading_meanwhile


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory):
    with HdfsCluster(tmp_path_factory.mktemp("hdfs"), "ha", datanodes=3) as cluster:
        yield cluster


@pytest.fixture
def spread(hdfs, top, noise):
    """Stores a file of so many blocks that each DataNode comes first for some."""
    hdfs.put(noise, f"{top}/file", block_size=MIB // 8)
    return f"{top}/file"


def test_stopping_data_nodes_fails_no_read(hdfs, spread, mount_top, noise, cleanup):
    cleanup.callback(hdfs.call, "startDataNodes")
    mnt = mount_top()
    with Reader(mnt / "file", noise) as reader:
        with reading_meanwhile(reader):
            for port in hdfs.call("dataNodes")[:2]:
                hdfs.call("stopDataNode", port)
        reader.scan()
    stats = mnt.stats()
    assert stats["hdfsReplicaFailureCount"] > 0 and stats["hdfsOpenReadCount"] == 0


def test_open_finds_a_live_data_node(hdfs, spread, mount_top, noise, cleanup):
    cleanup.callback(hdfs.call, "startDataNodes")
    hdfs.call("stopDataNode", hdfs.call("dataNodes")[0])
    mnt = mount_top("--no-hdfs-direct-reads")
    with Reader(mnt / "file", noise) as reader:
        for offset in range(0, 4 * MIB, MIB // 4):
            reader.read(offset, 100)


def test_corrupt_replicas_give_no_wrong_byte(hdfs, spread, mount_top, noise):
    mnt = mount_top("--hdfs-timeout=5")
    *most, last = hdfs.call("dataNodes")
    with Reader(mnt / "file", noise) as reader:
        with reading_meanwhile(reader):
            for port in most:
                hdfs.call("corrupt", spread, port)
        reader.scan()
    assert mnt.stats()["hdfsChecksumFailureCount"] > 0
    assert "has a corrupt replica" in mnt.log()

    hdfs.call("corrupt", spread, last)
    with pytest.raises(OSError) as raised:
        (mount_top("--hdfs-timeout=1") / "file").read_bytes()
    assert raised.value.errno == errno.EIO


def test_a_stalled_data_node_is_left_and_then_avoided(hdfs, spread, mount_top, noise, cleanup):
    mnt = mount_top()
    port = hdfs.call("dataNodes")[0]
    hdfs.call("stall", port)
    cleanup.callback(hdfs.call, "resume", port)
    with Reader(mnt / "file", noise) as reader:
        read_at_random(reader, 100)
    assert 0 < mnt.stats()["hdfsReplicaFailureCount"] < 15
    assert "is too slow" in mnt.log()


def test_expired_block_tokens_are_replaced(hdfs, spread, mount_top, noise, cleanup):
    hdfs.call("blockTokenLifetime", 1000)
    cleanup.callback(hdfs.call, "blockTokenLifetime", 36_000_000)
    mnt = mount_top("--attr-timeout=600")
    with Reader(mnt / "file", noise) as reader:
        time.sleep(1.1)
        hdfs.call("blockTokenLifetime", 36_000_000)
        with mnt.counting() as growth:
            read_at_random(reader, 10)
    assert growth["hdfsNameNodeCallCount"] >= 2
    assert growth["hdfsReplicaFailureCount"] == growth["hdfsOpenReadCount"] == 0


@pytest.mark.parametrize("observer", [False, True], ids=["standby", "observer"])
def test_failing_over_fails_no_call(hdfs, top, spread, mount_top, noise, observer):
    direct, by_open = (mount_top("--attr-timeout=0", f"--hdfs-direct-reads={on}") for on in (1, 0))
    with (
        Reader(direct / "file", noise) as first,
        Reader(by_open / "file", noise) as second,
        reading_meanwhile(first, threads=2),
        reading_meanwhile(second, threads=1),
    ):
        before = direct.stats()["hdfsFailoverCount"]
        hdfs.call("failOver", observer)
        hdfs.put(b"new", f"{top}/new")
        # An observer would go on answering, from the past.
        wait_until(lambda: "new" in os.listdir(direct))
        assert (direct / "new").read_bytes() == b"new"
    wait_until(lambda: os.listdir(direct) and direct.stats()["hdfsFailoverCount"] > before)


def test_a_name_node_that_hangs_is_passed_over(hdfs, top, mount_top):
    hdfs.put(b"here", f"{top}/file")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = [f"127.0.0.1:{silent.getsockname()[1]}", *hdfs.web_addresses]
        mnt = mount_top("--hdfs-timeout=4", server="webhdfs://" + ",".join(servers))
        assert (mnt / "file").read_bytes() == b"here"


@contextlib.contextmanager
def gateway(hdfs, locations):
    """Serves OPEN itself, under a prefix, and passes block locations through locations()."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            for address in hdfs.web_addresses:
                try:
                    reply = opener.open(f"http://{address}{self.path.removeprefix('/gate')}")
                except urllib.error.HTTPError as error:
                    reply = error
                status, body = reply.status, reply.read()
                if b"StandbyException" not in body and self.is_active(address):
                    break
            if "op=GET_BLOCK_LOCATIONS" in self.path:
                status, body = locations(json.loads(body))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def is_active(self, address):
            with contextlib.suppress(urllib.error.HTTPError):
                return opener.open(f"http://{address}/isActive").status == 200

        def log_message(self, *arguments):
            pass

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"webhdfs://127.0.0.1:{server.server_port}/gate/webhdfs/v1"
        finally:
            server.shutdown()


@pytest.mark.parametrize("why", ["the server gives no block locations", "DataNodes cannot be reached"])
def test_a_gateway_is_read_by_open(hdfs, spread, mount_top, noise, cleanup, why):
    closed = cleanup.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))

    def locations(reply):
        for block in reply["LocatedBlocks"]["locatedBlocks"]:
            for replica in block["locations"]:
                replica["xferPort"] = closed.getsockname()[1]
        return (400, b"") if "no block" in why else (200, json.dumps(reply).encode())

    mnt = mount_top(server=cleanup.enter_context(gateway(hdfs, locations)))
    with Reader(mnt / "file", noise) as reader:
        reader.read(0, 100)
        with mnt.counting() as growth:
            read_at_random(reader, 5)
    assert mnt.stats()["readPath"] == f"WebHDFS OPEN: {why}"
    assert growth["hdfsReplicaFailureCount"] == 0


def test_the_nearest_replica_is_asked_first(hdfs, spread, mount_top, noise, cleanup):
    closed = cleanup.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))

    def locations(reply):
        for block in reply["LocatedBlocks"]["locatedBlocks"]:
            for replica in block["locations"][1:]:
                replica["xferPort"] = closed.getsockname()[1]
        return 200, json.dumps(reply).encode()

    mnt = mount_top(server=cleanup.enter_context(gateway(hdfs, locations)))
    with Reader(mnt / "file", noise) as reader:
        reader.scan()
    stats = mnt.stats()
    assert stats["hdfsReplicaFailureCount"] == stats["hdfsOpenReadCount"] == 0


@pytest.mark.parametrize(
    ("outage", "options"),
    [("frozen", []), ("stopped", ["--direct-io"])]
    + harness.scaled([], [("frozen", ["--direct-io"]), ("stopped", [])]),
    ids=str,
)
def test_with_hdfs_down_hits_go_on_and_misses_fail_in_time(
    hdfs, top, mount_top, hfile, outage, options
):
    limit = 2
    hdfs.put(hfile, f"{top}/file", block_size=MIB)
    mnt = mount_top(f"--hdfs-timeout={limit}", "--attr-timeout=0.1", *options)
    blocks = harness.data_blocks(hfile)
    cached, uncached = blocks[:100:10], blocks[-50:-49]
    with Reader(mnt / "file", hfile) as reader:
        reader.read_blocks(cached)
        with getattr(hdfs, outage)():
            for _ in range(2):
                os.posix_fadvise(reader.fd, 0, 0, os.POSIX_FADV_DONTNEED)
                reader.read_blocks(cached)
                began = time.monotonic()
                with pytest.raises(OSError) as raised:
                    reader.read_blocks(uncached)
                assert raised.value.errno == errno.EIO
                # The kernel asks twice; the rest is for a busy machine.
                assert time.monotonic() - began < 2 * limit + 3
            with pytest.raises(OSError) as raised:
                os.stat(mnt / "other")
            assert raised.value.errno == errno.EIO
        reader.scan()
    hdfs.put(b"back", f"{top}/other")
    assert (mnt / "other").read_bytes() == b"back"
    assert "HDFS failed" in mnt.log() and "HDFS answers again" in mnt.log()
