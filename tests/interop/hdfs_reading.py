"""Checked reads that reach the daemon, for the tests of HDFS as an origin."""

import contextlib
import os
import random
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import Mount, Reader


def read_at_random(reader: Reader, count: int, seed: int = 0) -> None:
    chance = random.Random(seed)
    for _ in range(count):
        os.posix_fadvise(reader.fd, 0, 0, os.POSIX_FADV_DONTNEED)
        reader.read(chance.randrange(len(reader.expected)), chance.randrange(1, 200_000))


@contextlib.contextmanager
def reading_meanwhile(reader: Reader, threads: int = 3) -> Iterator[None]:
    """Reads from before the block until after it, and raises any error or wrong byte."""
    finished = threading.Event()

    def read(seed: int) -> None:
        while not finished.wait(0.01):
            seed += threads
            read_at_random(reader, 3, seed)
        read_at_random(reader, 10, seed + threads)

    with ThreadPoolExecutor(threads) as pool:
        readers = [pool.submit(read, seed) for seed in range(threads)]
        try:
            yield
        finally:
            finished.set()
        for each in readers:
            each.result()


def refusal(mount: Mount) -> str:
    """The one line with which mounting fails."""
    done = mount.try_start()
    assert done.returncode != 0 and not harness.is_mounted(mount.path)
    (line,) = done.stderr.splitlines()
    return line
