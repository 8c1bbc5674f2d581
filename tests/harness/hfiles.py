"""HFiles to test with, and reading them as HBase does."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .programs import hfcache, shared_directory

HEADER_SIZE = 33


class Block(NamedTuple):
    offset: int
    size: int  # with its header
    type: str

    @property
    def is_data(self) -> bool:
        return self.type in ("DATA", "ENCODED_DATA")


def corpus_files() -> list[Path]:
    return sorted(shared_directory("corpus").glob("*/*.hfile"))


def sample(path: Path, size: int | str = "4M", **options: object) -> Path:
    """Writes an HFile of about `size` bytes with `hfcache sample`: block_size="4K", seed=2."""
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]
    hfcache("sample", f"--size={size}", *flags, path, timeout=600)
    return path


def blocks(path: Path) -> list[Block]:
    """Give it the file in the origin: on a mount, inspecting is itself a read."""
    report = json.loads(hfcache("inspect", "--json", "--blocks", path).stdout)
    return [Block(each["offset"], each["size"], each["type"]) for each in report["blocks"]]


def data_blocks(path: Path) -> list[Block]:
    return [block for block in blocks(path) if block.is_data]


def drop_pages(path: Path) -> None:
    """Makes the kernel forget the file's pages, so that the next reads reach its filesystem."""
    with path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Reader:
    """An open file, each read of which is checked against the bytes of `original`."""

    def __init__(self, path: Path, original: Path) -> None:
        self.path = path
        self.expected = original.read_bytes()
        self.fd = os.open(path, os.O_RDONLY)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self.fd)

    def read(self, offset: int, length: int) -> int:
        """Returns the number of bytes read."""
        got = os.pread(self.fd, length, offset)
        if got != self.expected[offset : offset + length]:
            raise AssertionError(f"{self.path}: wrong bytes in {length} at {offset}")
        return len(got)

    def read_blocks(self, wanted: Iterable[Block]) -> int:
        """Reads each block with the header of the next. Returns the number of bytes read."""
        return sum(self.read(block.offset, block.size + HEADER_SIZE) for block in wanted)

    def scan(self, step: int = 1 << 20) -> None:
        """Reads from the start to past the end."""
        for offset in range(0, len(self.expected) + step, step):
            self.read(offset, step)
