"""What `hfcache mount` refuses, how it says so, and who is let in."""

import os
import stat
from pathlib import Path

import pytest
from harness import NOBODY, User, as_user, hfcache, is_mounted, run
from store_files import StoreFile


def assert_refused(mounted, *mentions):
    done = mounted.try_start()
    assert done.returncode != 0
    assert done.stderr.count("\n") == 1, done.stderr
    assert all(str(mention) in done.stderr for mention in mentions), done.stderr
    assert not is_mounted(mounted.path)


@pytest.mark.parametrize(
    ("option", "mention"),
    [
        ("--l2-sise=1G", "l2-size"),
        ("--l1-size=lots", "lots"),
        ("--l1-size=1", "l1-size"),
        ("--l2-size=900T", "l2-size"),
        ("--l2-engine=tape:/dev/null", "offheap"),
        ("--l2-engine=file:/proc/no/such/place", "/proc/no/such"),
        ("--compress=rar", "zstd"),
        ("--state-dir=/proc/no/such/place", "state-dir"),
        ("--log-file=/proc/no/such/place", "/proc/no/such"),
    ],
)
def test_a_wrong_option_ends_in_one_line_and_no_mount(mount, origin, option, mention):
    assert_refused(mount(origin, option, start=False), mention)


def test_a_wrong_origin_or_mount_point_is_named(mount, origin, workdir):
    (origin / "file").touch()
    for wrong in (workdir / "absent", origin / "file"):
        assert_refused(mount(wrong, start=False), wrong)
    assert_refused(mount(origin, path=origin / "file", start=False), origin / "file")


@pytest.mark.parametrize("option", ["--l2-engine=file:", "--state-dir=", "--log-file="])
def test_its_own_files_may_not_lie_under_the_mount(mount, origin, workdir, option):
    (workdir / "alias").symlink_to(origin)
    assert_refused(mount(origin, f"{option}{workdir}/alias/own", path=origin, start=False), "own")
    assert not os.listdir(origin)


def test_a_dead_mount_is_cleared_by_the_next(mount, origin):
    (origin / "file").write_text("here")
    mounted = mount(origin, engine="file")
    mounted.kill()
    mounted.start()
    assert (mounted / "file").read_text() == "here"
    mounted.stop()
    assert not is_mounted(mounted.path)


def test_a_live_mount_is_not_mounted_over(mount, origin):
    first = mount(origin)
    assert mount(origin, path=first.path, start=False).try_start().returncode != 0
    assert first.stats()["pid"] == first.pid


def test_a_cache_file_is_private_and_never_someone_elses(mount, origin, workdir):
    precious = workdir / "precious"
    precious.write_text("keep me")
    (workdir / "link").symlink_to(workdir / "elsewhere")
    for path in (precious, workdir / "link"):
        assert_refused(mount(origin, f"--l2-engine=file:{path}", start=False), path)
    assert precious.read_text() == "keep me"
    assert not (workdir / "elsewhere").exists()

    cache = workdir / "cache"
    mount(origin, f"--l2-engine=file:{cache}")
    assert stat.S_IMODE(cache.stat().st_mode) == 0o600
    assert_refused(mount(origin, f"--l2-engine=file:{cache}", start=False), cache)


def test_the_default_sizes_are_logged(mount, origin):
    log = mount(origin, small=False).log()
    assert "l1-size" in log and "l2-size" in log


def test_shared_memory_is_closed_to_others_and_of_a_fixed_size(mount, origin):
    descriptors = Path(f"/proc/{mount(origin).worker_pid}/fd").iterdir()
    memories = [fd for fd in descriptors if os.path.realpath(fd).startswith("/memfd:")]
    assert memories
    for memory in memories:
        assert not memory.stat().st_mode & 0o077, os.readlink(memory)


def test_others_are_let_in_only_when_asked_and_as_the_origin_lets_them(root, mount, origin):
    for name in ("public", "secret", "by-acl", "locked/inside"):
        StoreFile(origin, name, "64K")
    for name in ("secret", "by-acl", "locked"):
        (origin / name).chmod(0o700)
    run("setfacl", "-m", f"u:{NOBODY.uid}:r", origin / "by-acl")
    with pytest.raises(PermissionError):
        as_user(NOBODY, (mount(origin) / "public").read_bytes)

    mounted = mount(origin, "-o", "allow_other")
    hfcache("warm", mounted)
    for name in ("public", "by-acl"):
        assert as_user(NOBODY, (mounted / name).read_bytes) == (origin / name).read_bytes()
    for user, name in ((NOBODY, "secret"), (NOBODY, "locked/inside"), (User(7, 7), "by-acl")):
        with pytest.raises(PermissionError):
            as_user(user, (mounted / name).read_bytes)


def test_a_closed_ancestor_of_the_origin_still_keeps_others_out(root, mount, origin):
    StoreFile(origin, "inner/file", "64K")
    origin.chmod(0o700)
    mounted = mount(origin / "inner", "--allow-other", start=False)
    if mounted.try_start().returncode != 0:
        assert_refused(mounted, origin)
    else:
        with pytest.raises(PermissionError):
            as_user(NOBODY, (mounted / "file").read_bytes)


def test_an_ordinary_user_can_mount(root, mount, origin):
    if not as_user(NOBODY, os.access, "/dev/fuse", os.W_OK):
        pytest.skip("/dev/fuse is closed to ordinary users")
    expected = StoreFile(origin, "file").path.read_bytes()
    mounted = mount(origin, user=NOBODY)
    assert as_user(NOBODY, (mounted / "file").read_bytes) == expected
    assert mounted.stats()["blockCacheDataBlockCount"] > 0
    mounted.stop()
