"""A tour of the hfcache on PATH, in a directory that is removed afterwards. tools/demo runs it."""

import contextlib
import json
import os
import random
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ORIGIN, MOUNT = Path("hbase"), Path("mnt")
TABLE = Path("data/default/orders")
FAMILY = TABLE / "5f2b8c1e9d7a4b3c8e6f0a1d2c3b4a59/f"
FILES = [FAMILY / f"{number:032x}" for number in (1, 2)]
POLICY = "user.hfcache.BLOCKCACHE"
HEADER_SIZE = 33
MIB = 1 << 20

Read = tuple[Path, int, int]  # a file, an offset and a length


def output_of(*words: object) -> str:
    argv = [str(word) for word in words]
    done = subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"demo: `{shlex.join(argv)}` exited with {done.returncode}")
    return done.stdout


def show(*words: object) -> None:
    print("  $", shlex.join(map(str, words)))
    for line in output_of(*words).splitlines():
        print("   ", line)


def statistics() -> dict[str, int]:
    return json.loads(output_of("hfcache", "stats", MOUNT, "--json"))


def make_samples() -> list[Read]:
    """Returns reads such as HBase's Gets make: each data block with the next block's header."""
    (ORIGIN / FAMILY).mkdir(parents=True)
    reads = []
    for seed, name in enumerate(FILES):
        show("hfcache", "sample", ORIGIN / name, "--size=32M", "--block-size=16K", f"--seed={seed}")
        report = json.loads(output_of("hfcache", "inspect", "--json", "--blocks", ORIGIN / name))
        data = [block for block in report["blocks"] if block["type"] == "DATA"]
        reads += [(name, block["offset"], block["size"] + HEADER_SIZE) for block in data]
    random.Random(0).shuffle(reads)
    return reads


@contextlib.contextmanager
def mounted() -> Iterator[None]:
    MOUNT.mkdir()
    options = ["--l1-size=16M", "--l2-size=128M", "--direct-io", "--state-dir=state"]
    try:
        show("hfcache", "mount", ORIGIN, MOUNT, *options)
        yield
    finally:
        if MOUNT.is_mount():
            show("hfcache", "umount", MOUNT)


def read_and_report(label: str, reads: list[Read]) -> None:
    before = statistics()
    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context(open(MOUNT / name, "rb", 0)).fileno() for name in FILES}
        start = time.perf_counter()
        blocks = [os.pread(files[name], length, offset) for name, offset, length in reads]
        seconds = time.perf_counter() - start
    after = statistics()

    originals = {name: (ORIGIN / name).read_bytes() for name in FILES}
    for (name, offset, length), block in zip(reads, blocks):
        if block != originals[name][offset : offset + length]:
            sys.exit(f"demo: {name} differs from the origin at {offset}")

    hits, misses, fetched = (
        after[name] - before[name]
        for name in ("blockCacheDataHitCount", "blockCacheDataMissCount", "originReadBytes")
    )
    print(
        f"  {label + ':':13}{hits:5} hits, {misses:5} misses, "
        f"{fetched / MIB:5.1f} MiB from the origin, {len(reads) / seconds:7,.0f} reads/s"
    )


def tour() -> None:
    print("\n1. Write two HFiles, in HBase's layout.")
    reads = make_samples()

    print("\n2. Mount them. --direct-io leaves the page cache out, so every read is counted.")
    with mounted():
        print(f"\n3. Load the indexes, then read all {len(reads):,} data blocks at random, twice.")
        show("hfcache", "warm", "--metadata-only", MOUNT / TABLE)
        read_and_report("cold", reads)
        read_and_report("warm", reads)
        show("hfcache", "status", MOUNT / TABLE)

        print("\n4. Turn caching off for the table. Its data blocks go; index and bloom stay.")
        show("setfattr", "-n", POLICY, "-v", "false", MOUNT / TABLE)
        read_and_report("caching off", reads)
        show("hfcache", "status", MOUNT / TABLE)

        print("\n5. Turn it on again.")
        show("setfattr", "-x", POLICY, MOUNT / TABLE)
        read_and_report("cold again", reads)
        read_and_report("warm again", reads)

        print("\n6. Every read matched the origin's bytes. Unmount.")


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    with tempfile.TemporaryDirectory(prefix="hfcache-demo-") as home, contextlib.chdir(home):
        tour()


if __name__ == "__main__":
    main()
