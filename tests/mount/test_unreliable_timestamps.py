"""Changes behind the mount, on origins whose timestamps cannot prove a file unchanged."""

import mmap
import os
import subprocess
import time

import harness
import preloaded
import pytest
from harness import sample, wait_until
from harness.unmount import force_unmount

ATTRIBUTE_TIMEOUT = 0.2
TIMEOUT_OPTION = f"--attr-timeout={ATTRIBUTE_TIMEOUT}"
MTIME_NS = 1_700_000_000_123_456_789
PATCH_OFFSET = 100_000
TAIL_SIZE = 8192


def wait_for_attribute_timeout():
    time.sleep(ATTRIBUTE_TIMEOUT + 0.3)


@pytest.fixture
def rclone(origin, workdir, cleanup):
    """The origin directory behind rclone, which reports each file's mtime as its ctime."""
    mount_point = workdir / "rclone"
    mount_point.mkdir()
    options = ["--dir-cache-time=0", "--attr-timeout=0", "--config=/dev/null"]
    options.append(f"--cache-dir={workdir / 'rclone-cache'}")
    process = subprocess.Popen([preloaded.need("rclone"), "mount", origin, mount_point, *options])
    cleanup.callback(process.wait)
    cleanup.callback(force_unmount, mount_point)
    cleanup.callback(process.kill)
    wait_until(lambda: harness.is_mounted(mount_point))
    return mount_point


@pytest.fixture
def tmpfs(root, workdir, cleanup):
    """A tmpfs below the directory workdir/outer."""
    mount_point = workdir / "outer" / "tmpfs"
    mount_point.mkdir(parents=True)
    harness.run("mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", mount_point)
    cleanup.callback(force_unmount, mount_point)
    return mount_point


def write_with_fixed_mtime(path, data, by_rename=False):
    target = path.with_name("temporary") if by_rename else path
    target.write_bytes(data)
    os.utime(target, ns=(MTIME_NS, MTIME_NS))
    target.rename(path)


def create_hfiles_of_equal_size(workdir):
    """Returns two HFiles that have the same keys and the same tail, but different values."""
    first, second = (
        sample(workdir / f"version-{seed}", "2M", rows="random", seed=seed).read_bytes()
        for seed in (1, 2)
    )
    assert len(first) == len(second)
    second = second[:-TAIL_SIZE] + first[-TAIL_SIZE:]
    assert first != second
    return first, second


def patch_through_mapping(path, offset):
    """Inverts 64 bytes. After a read fault, tmpfs does not update the times on a store."""
    before = path.stat()
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[offset : offset + 64] = bytes(byte ^ 255 for byte in mapping[offset : offset + 64])
    if path.stat().st_ctime_ns != before.st_ctime_ns:
        pytest.skip("this kernel's tmpfs updates ctime on a store through a mapping")


def read_all(fd):
    return os.pread(fd, 8 << 20, 0)


@pytest.mark.parametrize("by_rename", [True, False], ids=["renamed", "overwritten"])
def test_replaced_files_with_equal_size_and_mtime_are_seen_at_open(
    mount, rclone, origin, workdir, by_rename
):
    versions = {"hfile": create_hfiles_of_equal_size(workdir), "text": (b"old", b"new")}
    for name, (old, _) in versions.items():
        write_with_fixed_mtime(origin / name, old)
    mounted = mount(rclone, TIMEOUT_OPTION)
    for name, (old, new) in versions.items():
        assert (mounted / name).read_bytes() == old
        write_with_fixed_mtime(origin / name, new, by_rename)
    wait_for_attribute_timeout()
    stale = [name for name, (_, new) in versions.items() if (mounted / name).read_bytes() != new]
    assert stale == []


def test_an_hfile_replaced_while_unmounted_is_seen(mount, rclone, origin, workdir):
    old, new = create_hfiles_of_equal_size(workdir)
    write_with_fixed_mtime(origin / "hfile", old)
    mounted = mount(rclone, engine="file")
    assert (mounted / "hfile").read_bytes() == old
    mounted.stop()
    write_with_fixed_mtime(origin / "hfile", new, by_rename=True)
    mounted.start().settle()
    assert (mounted / "hfile").read_bytes() == new


def test_an_overwritten_hfile_is_seen_through_an_open_descriptor(mount, rclone, origin, workdir):
    old, new = create_hfiles_of_equal_size(workdir)
    write_with_fixed_mtime(origin / "hfile", old)
    mounted = mount(rclone, TIMEOUT_OPTION, "--sweep-interval=0.2")
    with (mounted / "hfile").open("rb") as file:
        assert read_all(file.fileno()) == old
        write_with_fixed_mtime(origin / "hfile", new)
        wait_until(lambda: read_all(file.fileno()) == new, "the new bytes", timeout=10)


def test_an_unchanged_hfile_stays_cached_across_opens_and_mounts(mount, rclone, origin, workdir):
    data, _ = create_hfiles_of_equal_size(workdir)
    write_with_fixed_mtime(origin / "hfile", data)
    mounted = mount(rclone, TIMEOUT_OPTION, "--direct-io", "--verify-rate=0", engine="file")
    harness.hfcache("warm", mounted / "hfile")
    for interruption in (wait_for_attribute_timeout, mounted.remount):
        interruption()
        mounted.settle()
        with mounted.counting() as growth:
            assert (mounted / "hfile").read_bytes() == data
        assert growth["blockCacheMissCount"] == 0
        assert growth["originReadBytes"] < 32 * harness.KIB


@pytest.mark.parametrize("held_open", [False, True], ids=["closed", "open"])
@pytest.mark.parametrize("by_rename", [True, False], ids=["renamed", "overwritten"])
def test_a_patch_that_keeps_the_fingerprint_is_seen(
    mount, rclone, origin, cleanup, by_rename, held_open
):
    old = sample(origin / "hfile", "512K").read_bytes()
    new = old[:PATCH_OFFSET] + b"patched" + old[PATCH_OFFSET + 7 :]
    write_with_fixed_mtime(origin / "hfile", old)
    mounted = mount(rclone, TIMEOUT_OPTION, "--sweep-interval=0.2", "--verify-rate=64M")
    file = cleanup.enter_context((mounted / "hfile").open("rb")) if held_open else None
    assert (mounted / "hfile").read_bytes() == old

    write_with_fixed_mtime(origin / "hfile", new, by_rename)
    if file and not by_rename:
        wait_until(lambda: read_all(file.fileno()) == new, "the new bytes")
    wait_until(lambda: (mounted / "hfile").read_bytes() == new, "the new bytes at an open")


def test_verification_keeps_unchanged_blocks_within_its_rate(mount, rclone, origin):
    data = sample(origin / "hfile", "1M").read_bytes()
    reads_per_second = 4
    rate = reads_per_second * 4 * harness.MIB
    start_time = time.monotonic()
    mounted = mount(rclone, "--sweep-interval=0.1", f"--verify-rate={rate}", "--direct-io")
    with (mounted / "hfile").open("rb") as file:
        assert read_all(file.fileno()) == data
        with mounted.counting() as growth:
            wait_until(lambda: mounted.stats()["originVerifiedBytes"] > 6 * len(data))
            assert read_all(file.fileno()) == data
        verified_bytes = mounted.stats()["originVerifiedBytes"]
    assert verified_bytes / len(data) <= reads_per_second * (time.monotonic() - start_time) + 1
    assert growth["blockCacheHitCount"] > 0 == growth["blockCacheMissCount"]


@pytest.mark.parametrize("held_open", [False, True], ids=["closed", "open"])
@pytest.mark.parametrize("is_nested", [False, True], ids=["root", "nested"])
@pytest.mark.parametrize("is_hfile", [True, False], ids=["hfile", "other"])
def test_a_store_through_a_mapping_of_a_tmpfs_file_is_seen(
    mount, tmpfs, cleanup, is_hfile, is_nested, held_open
):
    path = tmpfs / "file"
    if is_hfile:
        sample(path, "2M")
    else:
        path.write_bytes(bytes(2 * PATCH_OFFSET))
    mounted = mount(tmpfs.parent if is_nested else tmpfs, TIMEOUT_OPTION)
    mounted_path = mounted / ("tmpfs/file" if is_nested else "file")
    assert mounted_path.read_bytes() == path.read_bytes()
    file = cleanup.enter_context(mounted_path.open("rb")) if held_open else None
    wait_for_attribute_timeout()

    patch_through_mapping(path, PATCH_OFFSET)
    wait_for_attribute_timeout()
    expected = path.read_bytes()
    if file:
        wait_until(lambda: read_all(file.fileno()) == expected, "the new bytes", timeout=10)
    else:
        assert mounted_path.read_bytes() == expected


def test_an_unchanged_hfile_on_tmpfs_stays_cached(mount, tmpfs):
    data = sample(tmpfs / "file", "2M").read_bytes()
    mounted = mount(tmpfs, TIMEOUT_OPTION, "--direct-io")
    harness.hfcache("warm", mounted / "file")
    wait_for_attribute_timeout()
    with mounted.counting() as growth:
        assert (mounted / "file").read_bytes() == data
    assert growth["blockCacheHitCount"] > 0
    assert growth["blockCacheMissCount"] == 0
