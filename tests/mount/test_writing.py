"""Changes go straight through to the origin, as their maker, with the origin's own errors."""

import contextlib
import errno
import fcntl
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import NOBODY, User, as_user, hfcache_path, run, sample, scaled, wait_until


def test_each_change_is_in_the_origin_when_it_returns(mount, origin):
    mounted = mount(origin)
    (mounted / "d").mkdir(0o750)
    with (mounted / "d/a").open("wb", buffering=0) as file:
        file.write(b"0123456789")
        assert (origin / "d/a").read_bytes() == b"0123456789"
        os.posix_fallocate(file.fileno(), 0, 100)
        assert (origin / "d/a").stat().st_size == 100
        file.truncate(4)
        os.fsync(file.fileno())
    with (mounted / "d/a").open("ab") as file:
        file.write(b"+")
    os.link(mounted / "d/a", mounted / "b")
    (mounted / "d/a").rename(mounted / "c")
    (mounted / "s").symlink_to("c")
    (mounted / "c").chmod(0o604)
    os.utime(mounted / "c", ns=(1, 2))
    os.setxattr(mounted / "c", "user.note", b"x")

    status = (origin / "b").stat()
    assert (stat.S_IMODE(status.st_mode), status.st_nlink, status.st_mtime_ns) == (0o604, 2, 2)
    assert stat.S_IMODE((origin / "d").stat().st_mode) == 0o750
    assert (origin / "s").read_bytes() == b"0123+"
    assert os.getxattr(origin / "b", "user.note") == b"x"
    (mounted / "b").unlink()
    (mounted / "d").rmdir()
    assert sorted(os.listdir(origin)) == ["c", "s"]


def test_new_files_belong_to_the_caller(root, mount, origin):
    origin.chmod(0o1777)
    (origin / "team").mkdir()
    os.chown(origin / "team", 0, 500)
    (origin / "team").chmod(0o2770)
    mounted = mount(origin, "--allow-other")
    member = User(1234, 2345, groups=(500,))

    def make():
        os.umask(0o027)
        (mounted / "file").write_text("x")
        (mounted / "directory").mkdir()
        (mounted / "link").symlink_to("file")
        (mounted / "team/file").write_text("x")

    as_user(member, make)
    for name, gid in {"file": 2345, "directory": 2345, "link": 2345, "team/file": 500}.items():
        assert ((origin / name).lstat().st_uid, (origin / name).lstat().st_gid) == (1234, gid)
    assert stat.S_IMODE((origin / "file").stat().st_mode) == 0o640

    for forbidden in ((mounted / "file").unlink, (mounted / "team/other").touch):
        with pytest.raises(PermissionError):
            as_user(NOBODY, forbidden)
    with pytest.raises(PermissionError):
        as_user(member, os.chown, mounted / "file", 0, 0)
    os.chown(mounted / "file", 7, 8)
    assert (origin / "file").stat().st_uid == 7


def test_errors_of_the_origin_reach_the_writer(mount, slow_origin, origin):
    slow = slow_origin(origin)
    with (mount(slow) / "file").open("wb", buffering=0) as file:
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            slow.panel.write_errno = code
            for attempt in (lambda: file.write(b"lost"), lambda: os.fsync(file.fileno())):
                with pytest.raises(OSError) as failure:
                    attempt()
                assert failure.value.errno == code
        slow.panel.write_errno = 0
        file.write(b"kept")
    assert (origin / "file").read_bytes() == b"kept"


def test_read_only_refuses_every_change(mount, origin):
    (origin / "file").write_text("x")
    (origin / "d").mkdir()
    before = [path.stat().st_ctime_ns for path in (origin, origin / "file")]
    mounted = mount(origin, "--read-only")
    file, new = mounted / "file", mounted / "new"
    for call, *arguments in (
        (os.open, file, os.O_WRONLY),
        (os.open, file, os.O_RDONLY | os.O_TRUNC),
        (os.open, new, os.O_RDONLY | os.O_CREAT),
        (os.truncate, file, 0),
        (os.rename, file, new),
        (os.link, file, new),
        (os.symlink, file, new),
        (os.mkfifo, new),
        (os.mkdir, new),
        (os.unlink, file),
        (os.rmdir, mounted / "d"),
        (os.chmod, file, 0),
        (os.utime, file),
        (os.setxattr, file, "user.note", b"x"),
    ):
        with pytest.raises(OSError, match="Read-only"):
            call(*arguments)
    assert before == [path.stat().st_ctime_ns for path in (origin, origin / "file")]


def can_lock(path, call):
    """From another process, since a process never conflicts with its own range locks."""
    script = f"import fcntl, sys; fcntl.{call}(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    done = run(sys.executable, "-S", "-c", script, path, check=False)
    assert done.returncode == 0 or "BlockingIOError" in done.stderr, done.stderr
    return done.returncode == 0


@pytest.mark.parametrize("call", ["flock", "lockf"])
def test_locks_hold_on_both_sides_of_the_mount(mount, origin, call):
    lock = getattr(fcntl, call)
    (origin / "file").touch()
    mounted = mount(origin)
    with (mounted / "file").open("r+") as ours:
        lock(ours, fcntl.LOCK_EX)
        assert not can_lock(mounted / "file", call)
        assert not can_lock(origin / "file", call)
    wait_until(lambda: can_lock(origin / "file", call), "closing to release the lock")

    with (mounted / "file").open("r+") as ours, ThreadPoolExecutor(1) as pool:
        with (origin / "file").open("r+") as theirs:
            lock(theirs, fcntl.LOCK_EX)
            waiter = pool.submit(lock, ours, fcntl.LOCK_EX)
            assert not can_lock(mounted / "file", call)
            assert not waiter.done()
        waiter.result(30)


def test_kill_9_loses_no_write_that_returned(mount, origin):
    mounted = mount(origin)
    fd = os.open(mounted / "wal", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    written = bytearray()

    def append():
        with contextlib.suppress(OSError):
            while True:
                edit = b"edit %d\n" % len(written)
                written.extend(edit[: os.write(fd, edit)])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(append)
        try:
            wait_until(lambda: len(written) > 5000, "some edits")
        finally:
            mounted.kill()
    with contextlib.suppress(OSError):
        os.close(fd)
    assert (origin / "wal").read_bytes().startswith(written)


@pytest.mark.parametrize("preloaded", [False, True], ids=["plain", "preloaded"])
@pytest.mark.parametrize(
    "options", [[], ["--direct-io", "--cache-data-on-write"]], ids=["paged", "direct"]
)
def test_random_operations_agree_with_a_plain_directory(mount, origin, workdir, options, preloaded):
    hfile = sample(workdir / "hfile", "100K", block_size="4K")
    (workdir / "model").mkdir()
    mounted = mount(origin, *options)
    launcher = [hfcache_path(), "run", "--"] if preloaded else []
    script = Path(__file__).with_name("random_operations.py")
    seed, count = len(options) + preloaded, scaled(2000, 100_000)
    arguments = [mounted, workdir / "model", hfile, seed, count]
    run(*launcher, sys.executable, script, *arguments, timeout=scaled(200, 3000))
    run("diff", "-r", origin, workdir / "model")
    assert mounted.stats()["blockCacheHitCount"] > 0
