"""A FUSE origin crashes, and is mounted again."""

import errno
import os

import harness
import pytest
from harness import hfcache, is_mounted, sample, wait_until
from harness.unmount import force_unmount
from store_files import StoreFile
from upheaval import replace_worker

OPTIONS = ("--attr-timeout=0", "--direct-io")


def get_errno(function, *arguments):
    """Returns 0 if the call succeeds."""
    try:
        function(*arguments)
    except OSError as error:
        return error.errno
    return 0


def test_the_origin_is_reopened_with_its_cache_and_open_files(mount, slow_origin, origin, cleanup):
    closed_file, open_file = StoreFile(origin, "d/closed"), StoreFile(origin, "d/open", seed=2)
    fuse_origin = slow_origin(origin)
    mounted = mount(fuse_origin, *OPTIONS)
    closed_file.read(mounted)
    inode_number = (mounted / closed_file.name).stat().st_ino
    reader = cleanup.enter_context(open_file.open(mounted))
    directory_fd = os.open(mounted / "d", os.O_RDONLY)
    cleanup.callback(os.close, directory_fd)

    for round_index in range(2):
        fuse_origin.close()
        assert get_errno(os.listdir, mounted) == errno.EHOSTDOWN
        fuse_origin.start()
        assert sorted(entry.name for entry in os.scandir(directory_fd)) == ["closed", "open"]
        uncached_blocks = open_file.data[round_index::8]
        wait_until(lambda blocks=uncached_blocks: not get_errno(reader.read_blocks, blocks))
        assert closed_file.misses(mounted) == 0
        assert (mounted / closed_file.name).stat().st_ino == inode_number
        replace_worker(mounted)
        reader.read_blocks(open_file.data[round_index + 4 :: 8])
    (mounted / "new").write_text("written")
    assert (origin / "new").read_text() == "written"


def test_the_directory_beneath_the_origin_is_never_used(root, mount, slow_origin, origin, workdir):
    file = StoreFile(origin, "file")
    fuse_origin = slow_origin(origin)
    mounted = mount(fuse_origin, *OPTIONS, "--sweep-interval=0.1")
    file.read(mounted)
    fuse_origin.close()
    replace_worker(mounted)
    assert get_errno((mounted / "new").touch) == errno.EHOSTDOWN
    assert not any(fuse_origin.path.iterdir())

    harness.run("mount", "-t", "tmpfs", "tmpfs", fuse_origin.path)
    assert get_errno((mounted / "new").mkdir) == errno.EHOSTDOWN
    assert not any(fuse_origin.path.iterdir())
    force_unmount(fuse_origin.path)

    fuse_origin.start()
    assert file.misses(mounted) == 0
    assert f"the origin {fuse_origin} is disconnected" in mounted.log()


def test_a_file_replaced_during_the_outage_is_identified_again(mount, slow_origin, origin, cleanup):
    """Its size and times are the same, and the gateway's times prove nothing."""

    def write_version(seed):
        path = sample(origin / "file", "1M", rows="random", seed=seed)
        os.utime(path, (1_700_000_000, 1_700_000_000))
        return path.read_bytes()

    old_data = write_version(1)
    fuse_origin = slow_origin(origin, gateway=True)
    mounted = mount(fuse_origin, "--attr-timeout=0")
    old_file = cleanup.enter_context((mounted / "file").open("rb", buffering=0))
    assert old_file.read(4096) == old_data[:4096]
    fuse_origin.close()
    new_data = write_version(2)
    assert len(new_data) == len(old_data)
    fuse_origin.start()

    assert (mounted / "file").read_bytes() == new_data
    wait_until(lambda: get_errno(os.pread, old_file.fileno(), 4096, 0), "the old file to fail")
    assert get_errno(os.pread, old_file.fileno(), 4096, len(old_data) // 2)


def test_commands_name_the_origin_and_leave_the_mount(mount, slow_origin, origin):
    fuse_origin = slow_origin(origin)
    mounted = mount(fuse_origin, *OPTIONS)
    second_mount = mount(origin, path=mounted.path, start=False)
    fuse_origin.crash()
    hfcache("reload", mounted)
    assert mounted.stats()["reloadCount"] == 1
    assert "its origin is disconnected" in hfcache("status", mounted, check=False).stderr
    assert "an hfcache mount already" in second_mount.try_start().stderr
    assert is_mounted(mounted.path)


@pytest.mark.parametrize("option", ["--l2-engine=file:", "--log-file="])
def test_a_mount_that_fails_leaves_a_dead_mount_in_place(mount, origin, workdir, option):
    (workdir / "not-a-directory").touch()
    dead_mount = mount(origin)
    invalid_option = f"{option}{workdir}/not-a-directory/file"
    failing_mount = mount(origin, invalid_option, path=dead_mount.path, start=False)
    dead_mount.kill()
    assert "not-a-directory" in failing_mount.try_start().stderr
    assert is_mounted(dead_mount.path)


@pytest.mark.parametrize("covers_origin", [False, True], ids=["elsewhere", "in-place"])
def test_a_worker_that_cannot_start_leaves_a_dead_mount_in_place(
    mount, serve, origin, workdir, covers_origin
):
    engine_option = f"--l2-engine=file:{workdir}/cache"
    serve(engine_option)
    dead_mount = mount(origin, path=origin if covers_origin else None)
    failing_mount = mount(origin, engine_option, path=dead_mount.path, start=False)
    dead_mount.kill()
    assert f"{workdir}/cache" in failing_mount.try_start().stderr
    assert get_errno(os.statvfs, dead_mount.path) == errno.ENOTCONN
    dead_mount.start()
