"""Sample HFiles in an origin, and what reading them through a mount costs."""

import os
import random
import time
from collections.abc import Sequence
from pathlib import Path

from harness import Block, Mount, Reader, blocks, sample

REGION = "0123456789abcdef0123456789abcdef"
TABLE = "data/default/orders"
FAMILY = f"{TABLE}/{REGION}/f"


class StoreFile:
    """A sample HFile at origin/name. Its data blocks are listed in a random order."""

    def __init__(self, origin: Path, name: str, size: int | str = "2M", **options: object) -> None:
        self.name = name
        self.path = sample(origin / name, size, **{"block_size": "16K", **options})
        # Where times are whole seconds, a new file might still change without a trace.
        os.utime(self.path, (time.time() - 3600,) * 2)
        self.blocks = blocks(self.path)
        self.metadata = [block for block in self.blocks if not block.is_data]
        self.data = [block for block in self.blocks if block.is_data]
        random.Random(1).shuffle(self.data)

    def moved(self, origin: Path, name: str) -> None:
        self.name, self.path = name, origin / name

    def open(self, mount: Mount) -> Reader:
        return Reader(mount / self.name, self.path)

    def read(self, mount: Mount, wanted: Sequence[Block] | None = None) -> None:
        """Reads blocks, by default all those of data, and lets the cache take them in."""
        with self.open(mount) as reader:
            reader.read_blocks(self.data if wanted is None else wanted)
        mount.settle()

    def misses(self, mount: Mount, wanted: Sequence[Block] | None = None) -> int:
        """Reads blocks that the kernel does not hold, and returns how many lookups missed."""
        wanted = self.data if wanted is None else wanted
        with self.open(mount) as reader:
            os.posix_fadvise(reader.fd, 0, 0, os.POSIX_FADV_DONTNEED)
            with mount.counting() as grew:
                reader.read_blocks(wanted)
        assert grew["readCount"] > 0
        return grew["blockCacheMissCount"]


def flip_byte(path: Path, offset: int) -> None:
    with path.open("r+b", buffering=0) as file:
        old = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([old[0] ^ 0x10]), offset)
