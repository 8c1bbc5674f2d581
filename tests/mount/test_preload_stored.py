"""Hits that the preload library unpacks, or reads from the L2 device, by itself."""

import contextlib
import fcntl
import grp
import os
import tempfile
from pathlib import Path

import harness
import preloaded
import pytest
from harness import MIB, Mount
from preloaded import STEADY, Client, as_hbase_reads
from store_files import StoreFile

# L1 is too small to hold plain copies of more than a few blocks.
TIERS = (STEADY, "--l1-size=1M", "--l2-size=48M")


class Scene:
    """A client that has read a cached file once, and so has earned the device."""

    def __init__(self, mounted: Mount, cleanup: contextlib.ExitStack, **options: object) -> None:
        self.mounted, self.client = mounted, Client(cleanup)
        self.reads = as_hbase_reads(StoreFile(Path(mounted.origin), "a", "16M", **options).data)
        preloaded.warm(mounted / "a")
        mounted.settle()
        self.fd = self.client.open(mounted, "a")
        self.share_served()

    def share_served(self) -> float:
        with self.mounted.counting() as counted:
            self.client.check(self.fd, self.reads)
        return counted["preloadReadCount"] / len(self.reads)

    def lent(self) -> list[int]:
        """The client's descriptors of cache files."""
        links = Path(f"/proc/{self.client.process.pid}/fd").iterdir()
        return [int(link.name) for link in links if link.resolve().name.startswith("l2-")]


@pytest.mark.parametrize(
    ("engine", "codec"),
    [
        ("offheap", "lz4"),
        ("offheap", "snappy"),
        ("offheap", "zstd"),
        ("file", "none"),
        ("files", "zstd"),
        ("mmap", "lz4"),
        ("pmem", "none"),
    ],
)
def test_hits_need_no_daemon_and_are_counted(origin, mount, cleanup, engine, codec):
    scene = Scene(mount(origin, *TIERS, f"--compress={codec}", engine=engine), cleanup)
    with scene.mounted.counting() as counted:
        assert scene.share_served() > 0.8
    assert counted["blockCacheDataHitCount"] == len(scene.reads)
    assert counted["blockCacheMissCount"] == 0
    scene.client.check(scene.fd, [(at * 77_777, 1 + at**2 * 7) for at in range(230)])


def test_a_device_need_not_be_lent(origin, mount, cleanup):
    scene = Scene(mount(origin, *TIERS, "--lend-device=false", engine="file"), cleanup)
    assert scene.share_served() < 0.2
    assert not scene.lent()


@pytest.mark.parametrize(
    ("engine", "codec"), [("offheap", "none"), ("offheap", "lz4"), ("file", "none")]
)
def test_a_block_in_pieces_is_one_hit(origin, mount, cleanup, engine, codec):
    mounted = mount(origin, *TIERS, f"--compress={codec}", engine=engine)
    scene = Scene(mounted, cleanup, block_size="256K")
    with mounted.counting() as counted:
        assert sum(scene.share_served() for _ in range(5)) > 1
    assert counted["blockCacheDataHitCount"] == 5 * len(scene.reads)


@pytest.mark.parametrize(("engine", "codec"), [("offheap", "zstd"), ("file", "lz4")])
def test_a_handler_may_fork_in_the_middle_of_a_hit(origin, mount, cleanup, engine, codec):
    scene = Scene(mount(origin, *TIERS, f"--compress={codec}", engine=engine), cleanup)
    with scene.mounted.counting() as counted:
        preloaded.run(preloaded.program("preload_forks"), 1000, scene.mounted / "a", origin / "a")
    assert counted["preloadReadCount"] > 1000


def test_a_cache_file_on_tmpfs_is_read_too(origin, mount, cleanup):
    home = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
    scene = Scene(mount(origin, *TIERS, f"--l2-engine=mmap:{home}/l2-a"), cleanup)
    assert scene.share_served() > 0.8


def test_the_hottest_blocks_still_reach_l1(origin, mount, cleanup):
    scene = Scene(mount(origin, STEADY, "--l1-size=64M", "--l2-size=48M", engine="file"), cleanup)
    hot = scene.reads[-20:]
    scene.client.check(scene.fd, hot * 500)
    with scene.mounted.counting() as counted:
        scene.client.check(scene.fd, hot)
    assert counted["l1CacheHitCount"] >= len(hot) - 1  # the library keeps the last one itself


def test_a_short_program_borrows_nothing(origin, mount, cleanup):
    scene = Scene(mount(origin, *TIERS, engine="file"), cleanup)
    scene.client = Client(cleanup)
    scene.client.check(scene.client.open(scene.mounted, "a"), scene.reads[:100])
    assert not scene.lent()


def test_a_loan_cannot_write_is_not_inherited_and_ends_with_the_mount(origin, mount, cleanup):
    scene = Scene(mount(origin, *TIERS, engine="files"), cleanup)
    client, lent = scene.client, scene.lent()
    assert len(lent) == 2
    for fd in lent:
        assert client(f"fcntl.fcntl({fd}, {fcntl.F_GETFL})") & os.O_ACCMODE == os.O_RDONLY
        assert not client(f"os.get_inheritable({fd})")

    client(f"os.close({scene.fd})")
    scene.mounted.stop()
    scene.mounted.start()  # which it could not, if the loan held the files' locks
    client.check(client.open(scene.mounted, "a"), scene.reads[:1])
    assert not scene.lent()


def test_a_descriptor_that_the_program_takes_over_is_left_alone(origin, mount, cleanup):
    scene = Scene(mount(origin, *TIERS, engine="file"), cleanup)
    client, [lent] = scene.client, scene.lent()
    reader, writer = client("os.pipe()")
    client(f"os.write({writer}, b'mine'), os.dup2({reader}, {lent})")
    scene.share_served()
    assert client(f"os.read({lent}, 10)") == b"mine"
    harness.wait_until(lambda: scene.share_served() > 0.8, "another loan")


def test_the_programs_own_descriptor_of_the_cache_file_is_not_closed(origin, mount, cleanup):
    scene = Scene(mount(origin, *TIERS, engine="file"), cleanup)
    client, [device_fd] = scene.client, scene.lent()
    own_fd = client(f"os.open({str(scene.mounted.home / 'l2-a')!r}, os.O_RDONLY)")
    client(f"ctypes.CDLL('libc.so.6').dup2({own_fd}, {device_fd}), os.close({scene.fd})")
    scene.mounted.stop()
    scene.mounted.start()
    client.check(client.open(scene.mounted, "a"), scene.reads[:1])
    assert sorted(scene.lent()) == [own_fd, device_fd]


def test_a_child_reads_the_device_as_its_parent_does(origin, mount, cleanup):
    scene = Scene(mount(origin, *TIERS, "--compress=zstd", engine="file"), cleanup)
    check = f"check({scene.fd}, {str(origin / 'a')!r}, {scene.reads})"
    with scene.mounted.counting() as counted:
        _, status = scene.client(f"os.wait() if os.fork() else ({check}, os._exit(0))")
    assert status == 0
    assert counted["preloadReadCount"] > 0.8 * len(scene.reads)


def test_a_client_keeps_reading_the_healthy_file_of_a_stripe(origin, mount, cleanup):
    scene = Scene(mount(origin, *TIERS, engine="files"), cleanup)
    assert scene.share_served() > 0.8
    os.truncate(scene.mounted.home / "l2-b", 0)
    assert scene.share_served() > 0.3
    harness.wait_until(lambda: scene.share_served() > 0.8, "both files to be read directly")


@pytest.mark.parametrize("engine", ["file", "mmap"])
@pytest.mark.parametrize("damage", ["shift", "truncate"])
def test_damage_is_only_a_miss(origin, mount, cleanup, engine, damage):
    scene = Scene(mount(origin, *TIERS, engine=engine), cleanup)
    with (scene.mounted.home / "l2-a").open("r+b", buffering=0) as file:
        if damage == "shift":
            os.pwrite(file.fileno(), os.pread(file.fileno(), 16 * MIB, 2 * MIB), MIB)
        else:
            file.truncate(MIB)
    with scene.mounted.counting() as counted:
        scene.share_served()
    assert counted["blockCacheDataMissCount"] > len(scene.reads) // 2


def test_a_hung_device_holds_a_reader_only_for_moments(origin, mount, cleanup, slow_disk):
    point, slow = slow_disk
    scene = Scene(mount(origin, *TIERS, f"--l2-engine=file:{point}/l2-a"), cleanup)
    assert scene.share_served() > 0.8
    with slow.stalled(metadata=False):
        scene.share_served()
        assert slow.panel.stalled
        assert not scene.lent()
    harness.wait_until(lambda: scene.share_served() > 0.8, "the device to be lent again")


def test_a_hung_device_leaves_its_reader_killable(origin, mount, cleanup, slow_disk):
    point, slow = slow_disk
    scene = Scene(mount(origin, *TIERS, f"--l2-engine=file:{point}/l2-a"), cleanup)
    assert scene.share_served() > 0.8
    process = scene.client.process
    with slow.stalled(metadata=False):
        print(f"check({scene.fd}, {str(origin / 'a')!r}, {scene.reads})", file=process.stdin)
        harness.wait_until(lambda: not scene.lent(), "the client's own read to time out")
        process.kill()
        process.wait(10)


def test_a_ring_descriptor_that_the_program_replaces_is_left_alone(origin, mount, cleanup):
    scene = Scene(mount(origin, *TIERS, engine="file"), cleanup)
    links = Path(f"/proc/{scene.client.process.pid}/fd").iterdir()
    [ring_fd] = [link.name for link in links if "io_uring" in link.readlink().name]
    reader, writer = scene.client("os.pipe()")
    scene.client(f"os.write({writer}, b'mine'), os.dup2({reader}, {ring_fd})")
    assert scene.share_served() > 0.8
    assert scene.client(f"os.read({ring_fd}, 10)") == b"mine"


@pytest.mark.parametrize(
    "call",
    [
        "os.setuid(65534)",
        "os.setreuid(65534, 65534)",
        "os.setresuid(65534, 65534, 65534)",
    ],
)
def test_dropping_privileges_releases_the_cache(root, origin, mount, cleanup, call):
    scene = Scene(mount(origin, *TIERS, "--allow-other", engine="file"), cleanup)
    assert scene.lent()
    scene.client("os.seteuid(65534) or os.seteuid(0)")
    assert scene.lent()
    assert scene.client.shared_memory()

    scene.client(call)
    assert not scene.lent()
    assert not scene.client.shared_memory()
    assert scene.share_served() == 0
    assert not scene.client.shared_memory()


@pytest.mark.parametrize(
    "call",
    [
        "os.setgroups([])",
        "os.initgroups('nobody', 65534)",
        "ctypes.CDLL(None).syscall(SYS_SETGROUPS, 0, None)",
    ],
)
def test_leaving_the_trusted_group_releases_the_cache(root, origin, mount, cleanup, call):
    group = grp.getgrgid(1)
    number = {"x86_64": 116, "aarch64": 159}[os.uname().machine]
    mounted = mount(origin, *TIERS, "--allow-other", f"--trusted-group={group.gr_name}")
    scene = Scene(mounted, cleanup)
    # The process keeps CAP_SETGID: SECBIT_NO_SETUID_FIXUP is 4, and PR_SET_SECUREBITS 28.
    assert scene.client("ctypes.CDLL(None).prctl(28, 4, 0, 0, 0)") == 0
    scene.client(f"os.setgroups([{group.gr_gid}]) or os.setuid(65534)")
    assert scene.share_served() > 0.8

    scene.client(call.replace("SYS_SETGROUPS", str(number)))
    assert not scene.client.shared_memory()
    assert scene.share_served() == 0
