"""HFiles to read, and load.c to read them."""

import contextlib
import json
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import harness
from frame import Bench
from harness import MIB, Block
from peers import TIMEOUT, Peer, program

PLAN_ENTRY = struct.Struct("QII")


@dataclass(frozen=True)
class Result:
    reads: int
    bytes: int
    seconds: float
    p50: float  # in microseconds, if latency was asked for
    p99: float

    @property
    def rate(self) -> float:
        return self.reads / self.seconds

    @property
    def mib_per_second(self) -> float:
        return self.bytes / MIB / self.seconds


@dataclass(frozen=True)
class Data:
    """Files that lie in one directory, with plans that list their blocks for load.c."""

    files: list[Path]
    plan: Path
    metadata_plan: Path

    @property
    def directory(self) -> Path:
        return self.files[0].parent

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files)

    @property
    def room(self) -> int:
        """The size of a cache that holds it all with ease."""
        return self.size * 5 // 4 + 64 * MIB

    def paths(self, peer: Peer) -> list[Path]:
        return [peer.root / path.name for path in self.files]

    @contextlib.contextmanager
    def held_open(self, peer: Peer) -> Iterator[Peer]:
        """The peer with the files kept open, as HBase keeps them: rclone drops pages at an open."""
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(path.open("rb")) for path in self.paths(peer)]
            yield replace(peer, descriptors=tuple(file.fileno() for file in files))

    def read(self, peer: Peer, **options: object) -> Result:
        """Reads data blocks, with the options of load.c: pattern="zipf", warm_up=0.1."""
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in {"plan": self.plan, "memory": peer.is_memory, **options}.items()
            if value is not False
        ]
        names = [f"&{fd}" for fd in peer.descriptors] or self.paths(peer)
        return Result(**json.loads(peer.run(program("load"), *flags, *names)))

    def rate(self, bench: Bench, peer: Peer, **options: object) -> float:
        """Reads a second, in a steady state."""
        return self.read(peer, seconds=bench.seconds, warm_up=bench.seconds / 4, **options).rate

    def read_metadata(self, peer: Peer) -> Result:
        """Reads all but the data blocks, as a region server soon has. Only rclone needs the limit."""
        return replace(self, plan=self.metadata_plan).read(peer, pattern="once", seconds=2)

    def warm(self, *peers: Peer) -> None:
        """Brings it all into each peer's cache, and into the page cache where that is used."""
        for peer in peers:
            if peer.mount:
                harness.hfcache("warm", *self.paths(peer), timeout=TIMEOUT)
            if not peer.prefix and not (peer.mount and "--direct-io" in peer.mount.options):
                self.read(peer, pattern="scan", seconds=TIMEOUT)


def _write_plan(path: Path, files: list[list[Block]], wanted: Callable[[Block], bool]) -> Path:
    with path.open("wb") as plan:
        for number, blocks in enumerate(files):
            for block in filter(wanted, blocks):
                plan.write(PLAN_ENTRY.pack(block.offset, block.size, number))
    return path


def make_data(
    bench: Bench, size: int, count: int = 1, directory: Path | None = None, **options: object
) -> Data:
    """`count` files, of `size` bytes in all, with the options of `hfcache sample`."""
    directory, plans = directory or bench.directory(), bench.directory()
    files = [
        harness.sample(directory / f"{plans.name}-{number}", size // count, seed=number, **options)
        for number in range(count)
    ]
    harness.run("sync", *files, timeout=TIMEOUT)  # or writing them back would disturb a row
    blocks = [harness.blocks(path) for path in files]
    return Data(
        files,
        _write_plan(plans / "data", blocks, lambda block: block.is_data),
        _write_plan(plans / "metadata", blocks, lambda block: not block.is_data),
    )
