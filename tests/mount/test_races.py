"""Calls that overlap, or that come in an unusual order, give the answers of a plain directory."""

import contextlib
import fcntl
import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import scaled, wait_until


@contextlib.contextmanager
def repeating(*actions):
    """Calls each action again and again, on a thread of its own, until the block ends."""
    done = threading.Event()

    def repeat(action):
        while not done.is_set():
            action()

    with ThreadPoolExecutor(len(actions)) as pool:
        threads = [pool.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            done.set()
        for thread in threads:
            thread.result()


def test_a_mapping_of_a_file_open_for_appending_writes_in_place(mount, origin):
    (origin / "file").write_bytes(b"old" * 100)
    with (mount(origin) / "file").open("a+b", buffering=0) as file:
        with mmap.mmap(file.fileno(), 300) as pages:
            pages[:3] = b"new"
            pages.flush()
        file.write(b"end")
    assert (origin / "file").read_bytes() == b"new" + b"old" * 99 + b"end"


def test_appending_can_be_turned_off_and_on(mount, origin):
    (origin / "file").write_bytes(b"old")
    with (mount(origin) / "file").open("ab", buffering=0) as file:
        fcntl.fcntl(file, fcntl.F_SETFL, 0)
        os.pwrite(file.fileno(), b"new", 0)
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        file.write(b"end")
    assert (origin / "file").read_bytes() == b"newend"


def test_a_size_includes_every_write_that_has_returned(mount, slow_origin, origin):
    path = mount(slow_origin(origin, metadata_latency=0.002)) / "wal"
    written = 0

    def append():
        nonlocal written
        written += wal.write(b"edit")

    with path.open("ab", buffering=0) as wal, repeating(append):
        wait_until(lambda: written, "a first edit")
        for _ in range(50):
            at_least = written
            assert os.fstat(wal.fileno()).st_size >= at_least


def test_a_directory_that_is_looked_up_while_it_moves_stays_usable(mount, origin):
    (origin / "a").mkdir()
    (origin / "a/file").touch()
    mounted = mount(origin, "--attr-timeout=0")
    directory = os.open(mounted / "a", os.O_DIRECTORY)
    try:
        with repeating(*[lambda: [os.path.exists(mounted / name) for name in "ab"]] * 3):
            for _ in range(scaled(200, 2000)):
                for old, new in ("ab", "ba"):
                    os.rename(mounted / old, mounted / new)
                    os.stat("file", dir_fd=directory)
    finally:
        os.close(directory)


def test_a_file_that_is_replaced_again_and_again_can_always_be_read(mount, origin):
    (origin / "file").write_bytes(b"whole")
    mounted = mount(origin)

    def read():
        assert (mounted / "file").read_bytes() == b"whole"

    with repeating(read, read, lambda: os.stat(mounted / "file")):
        for _ in range(scaled(200, 2000)):
            (mounted / "draft").write_bytes(b"whole")
            os.rename(mounted / "draft", mounted / "file")


def test_a_replaced_file_is_held_for_as_long_as_the_kernel_knows_it(mount, origin):
    (origin / "file").write_bytes(b"old")
    (origin / "draft").write_bytes(b"new")
    mounted = mount(origin)
    descriptors = Path(f"/proc/{mounted.worker_pid}/fd")

    def is_held():
        return f"{origin}/file (deleted)" in map(os.path.realpath, descriptors.iterdir())

    found = os.open(mounted / "file", os.O_PATH)
    try:
        os.rename(mounted / "draft", mounted / "file")
        assert is_held()
        assert Path(f"/proc/self/fd/{found}").read_bytes() == b"old"
    finally:
        os.close(found)
    wait_until(lambda: not is_held(), "the old file to be closed")


@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_RDWR], ids=["read", "write"])
def test_an_open_file_without_a_name_can_be_opened_again(mount, origin, flags):
    path = mount(origin) / "file"
    with path.open("wb", buffering=0) as file:
        path.unlink()
        file.write(b"kept")
        with open(os.open(f"/proc/self/fd/{file.fileno()}", flags), "rb") as again:
            assert again.read() == b"kept"


def test_an_open_file_without_a_name_keeps_its_xattrs(mount, origin):
    mounted = mount(origin)
    with (mounted / "file").open("wb") as file:
        os.link(mounted / "file", mounted / "link")
        os.unlink(mounted / "link")
        os.setxattr(file.fileno(), "user.note", b"x")
        assert os.listxattr(file.fileno()) == ["user.note"]


def test_a_directory_that_is_removed_while_open_is_empty(mount, origin):
    path = mount(origin) / "directory"
    path.mkdir()
    directory = os.open(path, os.O_DIRECTORY)
    try:
        path.rmdir()
        assert os.fstat(directory).st_nlink == 0
        assert os.listdir(f"/proc/self/fd/{directory}") == []
    finally:
        os.close(directory)


def test_a_write_to_a_file_just_replaced_behind_the_mount_is_read_back(mount, slow_origin, origin):
    path = mount(slow_origin(origin), "--attr-timeout=60") / "file"
    (origin / "file").write_bytes(b"first")
    (origin / "draft").write_bytes(b"second")
    assert path.read_bytes() == b"first"
    (origin / "draft").rename(origin / "file")
    with path.open("r+b", buffering=0) as file:
        file.write(b"SE")
    assert path.read_bytes() == b"SEcond"


def test_readers_who_open_together_all_see_a_change_made_behind_the_mount(mount, origin):
    (origin / "file").write_bytes(bytes(100_000))
    path = mount(origin, "--attr-timeout=0") / "file"
    with ThreadPoolExecutor(4) as pool:
        for turn in range(scaled(100, 250)):
            content = bytes([turn]) * 100_000
            (origin / "file").write_bytes(content)
            os.utime(origin / "file", (1, 1))
            assert all(got == content for got in pool.map(Path.read_bytes, [path] * 4))
