"""random_operations.py TESTED MODEL HFILE SEED COUNT

Does the same random things to two directories, and fails as soon as they answer differently. Files
often begin as copies of HFILE and are read before they change, so that the cache holds their blocks.
"""

import contextlib
import mmap
import os
import random
import sys
from pathlib import Path

NAMES = ("a", "b", "d/a", "d/b")


class Side:
    """One directory, and a descriptor that stays open for reading on each name."""

    def __init__(self, top: Path, hfile: bytes) -> None:
        self.top = top
        self.hfile = hfile
        self.readers: dict[str, int] = {}
        (top / "d").mkdir()

    def become_hfile(self, name: str, chance: random.Random) -> int:
        return (self.top / name).write_bytes(self.hfile)

    def write(self, name: str, chance: random.Random) -> int:
        flags = chance.choice((os.O_WRONLY, os.O_RDWR, os.O_WRONLY | os.O_APPEND))
        with open(os.open(self.top / name, flags | os.O_CREAT), "wb", buffering=0) as file:
            file.seek(chance.randrange(len(self.hfile)))
            return file.write(chance.randbytes(chance.randrange(20_000)))

    def write_mapped(self, name: str, chance: random.Random) -> None:
        with (self.top / name).open("r+b") as file, contextlib.suppress(ValueError):
            with mmap.mmap(file.fileno(), 0) as mapping:
                mapping[chance.randrange(len(mapping))] ^= 1
                mapping.flush()

    def truncate(self, name: str, chance: random.Random) -> None:
        os.truncate(self.top / name, chance.randrange(2 * len(self.hfile)))

    def rename(self, name: str, chance: random.Random) -> None:
        os.rename(self.top / name, self.top / chance.choice(NAMES))

    def link(self, name: str, chance: random.Random) -> None:
        os.link(self.top / name, self.top / chance.choice(NAMES))

    def unlink(self, name: str, chance: random.Random) -> None:
        os.unlink(self.top / name)

    def touch(self, name: str, chance: random.Random) -> None:
        os.utime(self.top / name, (1000, 1000))

    def reopen(self, name: str, chance: random.Random) -> None:
        if name in self.readers:
            os.close(self.readers.pop(name))
        self.readers[name] = os.open(self.top / name, os.O_RDONLY)

    def read_open(self, name: str, chance: random.Random) -> tuple[bytes, int]:
        fd = self.readers.get(name, -1)
        offset = chance.randrange(len(self.hfile))
        return os.pread(fd, chance.randrange(len(self.hfile)), offset), os.fstat(fd).st_size

    def read_whole(self, name: str, chance: random.Random) -> tuple[bytes, int]:
        return (self.top / name).read_bytes(), (self.top / name).stat().st_nlink

    def list(self, name: str, chance: random.Random) -> object:
        return sorted(os.listdir((self.top / name).parent))

    def answer(self, operation: str, name: str, seed: float) -> object:
        try:
            return getattr(self, operation)(name, random.Random(seed))
        except OSError as error:
            return f"errno {error.errno}"


WEIGHTS = {"become_hfile": 5, "reopen": 3, "read_open": 12, "read_whole": 4, "write": 2}
WEIGHTS |= dict.fromkeys("write_mapped truncate rename link unlink touch list".split(), 1)


def main(tested: str, model: str, hfile: str, seed: str, count: str) -> None:
    sides = [Side(Path(top), Path(hfile).read_bytes()) for top in (tested, model)]
    chance = random.Random(int(seed))
    history = []
    for operation in chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=int(count)):
        name, step_seed = chance.choice(NAMES), chance.random()
        history.append(f"{operation} {name}")
        ours, theirs = (side.answer(operation, name, step_seed) for side in sides)
        if ours != theirs:
            sys.exit(f"step {len(history)}: {ours!r:.60} != {theirs!r:.60} after {history[-25:]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
