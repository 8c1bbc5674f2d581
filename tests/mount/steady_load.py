"""Readers and writers that keep files open on a mount, and check all that they do.

usage: steady_load.py MOUNT ORIGIN ROLE...

It prints a line of JSON for each line of input, and a last one when its input ends: for each role,
how many steps it has made, its longest step in seconds, and what went wrong.
"""

import contextlib
import errno
import itertools
import json
import os
import random
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

MOUNT, ORIGIN = map(Path, sys.argv[1:3])
OWN = f"own-{os.getpid()}"


def hfiles() -> list[tuple[Path, bytes]]:
    return [(MOUNT / path.name, path.read_bytes()) for path in sorted(ORIGIN.glob("*.hfile"))]


def check_a_read(fd: int, expected: bytes, dice: random.Random) -> None:
    offset, length = dice.randrange(len(expected)), dice.randrange(1, 70_000)
    assert os.pread(fd, length, offset) == expected[offset : offset + length], "wrong bytes"


def read(dice: random.Random) -> Iterator[None]:
    opened = [(os.open(path, os.O_RDONLY), expected) for path, expected in hfiles()]
    while True:
        fd, expected = dice.choice(opened)
        if dice.random() < 0.02:
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        yield check_a_read(fd, expected, dice)


def scan(dice: random.Random) -> Iterator[None]:
    """Long reads, checked lightly so that the worker spends most of its time replying."""
    path, expected = dice.choice(hfiles())
    fd = os.open(path, os.O_RDONLY)
    while True:
        offset = dice.randrange(len(expected))
        assert expected.startswith(os.pread(fd, 1 << 20, offset)[:100], offset), "wrong bytes"
        yield


def reopen(dice: random.Random) -> Iterator[None]:
    files = hfiles()
    while True:
        path, expected = dice.choice(files)
        assert path.name in os.listdir(MOUNT)
        with path.open("rb", buffering=0) as file:
            assert os.fstat(file.fileno()).st_size == len(expected)
            check_a_read(file.fileno(), expected, dice)
        yield


def write_to(name: str, flags: int, dice: random.Random) -> Iterator[None]:
    """The origin must hold each write as it returns, and none twice."""
    (ORIGIN / name).touch()
    fd, behind = os.open(MOUNT / name, flags), os.open(ORIGIN / name, os.O_RDONLY)
    size = 0
    while True:
        record = dice.randbytes(dice.randrange(1, 9000))
        offset = size if flags & os.O_APPEND else dice.randrange(min(size + 1, 1 << 20))
        assert os.pwrite(fd, record, offset) == len(record), "a short write"
        size = max(size, offset + len(record))
        assert os.pread(behind, len(record), offset) == record, "a lost write"
        assert os.fstat(behind).st_size == size, "a write made twice"
        assert os.pread(fd, len(record), offset) == record, "a stale read"
        if size > 8 << 20:
            with contextlib.suppress(OSError):
                os.ftruncate(fd, 0)
            size = os.fstat(behind).st_size
        yield


def overwrite(dice: random.Random) -> Iterator[None]:
    return write_to(f"{OWN}-overwritten", os.O_RDWR, dice)


def append(dice: random.Random) -> Iterator[None]:
    return write_to(f"{OWN}-appended", os.O_RDWR | os.O_APPEND, dice)


def rename(dice: random.Random) -> Iterator[None]:
    """A change that was in flight may fail with EIO. One made twice would fail otherwise."""
    home = MOUNT / OWN
    (ORIGIN / OWN).mkdir()
    for turn in itertools.count():
        first, second = home / f"a{turn}", home / f"b{turn}"
        try:
            first.mkdir()
            first.rename(second)
            assert (ORIGIN / OWN / second.name).is_dir(), "a lost change"
            second.rmdir()
        except OSError as error:
            if error.errno != errno.EIO:
                raise
        yield


class Role(threading.Thread):
    def __init__(self, name: str, seed: int) -> None:
        super().__init__(daemon=True)
        self.play = lambda: globals()[name](random.Random(seed))
        self.report = {"role": name, "steps": 0, "longest": 0.0, "failure": None}
        self.wanted = True
        self.start()

    def run(self) -> None:
        try:
            steps = self.play()
            while self.wanted:
                began = time.monotonic()
                next(steps)
                if self.report["steps"]:
                    self.report["longest"] = max(self.report["longest"], time.monotonic() - began)
                self.report["steps"] += 1
        except Exception as error:
            self.report["failure"] = repr(error)


def main() -> None:
    roles = [Role(name, seed) for seed, name in enumerate(sys.argv[3:])]
    for _ in sys.stdin:
        print(json.dumps([role.report for role in roles]), flush=True)
    for role in roles:
        role.wanted = False
        role.join()
    print(json.dumps([role.report for role in roles]), flush=True)


main()
