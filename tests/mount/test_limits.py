"""Files that lie about their sizes, and origins that are very large."""

import os
import random
import re
import resource
import struct
import time
from pathlib import Path

import pytest
from harness import GIB, MIB, Reader, blocks, is_sanitized, sample, scaled

HUGE = struct.pack(">I", 0x7FFF_FF00)
NO_CHECKSUM = b"\0"
# Where a block's header has each field.
ON_DISK_SIZE, PLAIN_SIZE, CHECKSUM_TYPE, PAYLOAD = 8, 12, 24, 33


def memory(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def scaled_for_sanitizers(size):
    return 16 * size if is_sanitized() else size


def first(found, block_type):
    return next(block.offset for block in found if block.type == block_type)


def huge_block(found):
    return [(first(found, "DATA") + ON_DISK_SIZE, HUGE)]


def huge_unpacked_index(found):
    at = first(found, "ROOT_INDEX")
    return [(at + PLAIN_SIZE, HUGE), (at + CHECKSUM_TYPE, NO_CHECKSUM)]


def huge_index_entry(found):
    at = first(found, "ROOT_INDEX")
    return [(at + PAYLOAD + 8, HUGE), (at + CHECKSUM_TYPE, NO_CHECKSUM)]


def looping_index(found):
    at = first(found, "ROOT_INDEX")
    return [(at + PAYLOAD, struct.pack(">Q", at)), (at + CHECKSUM_TYPE, NO_CHECKSUM)]


def scattered_noise(found):
    chance = random.Random(1)
    return [(block.offset + chance.randrange(60), chance.randbytes(3)) for block in found[::3]]


@pytest.mark.parametrize("direct", [False, True], ids=["paged", "direct"])
def test_a_file_that_lies_reads_back_at_little_cost(mount, origin, direct):
    mounted = mount(origin, f"--direct-io={direct}")
    before = memory(mounted.worker_pid, "VmHWM")
    for lie in (huge_block, huge_unpacked_index, huge_index_entry, looping_index, scattered_noise):
        path = sample(origin / lie.__name__, "2M", block_size="4K", index_block_size="1K")
        with path.open("r+b", buffering=0) as file:
            for offset, bytes_ in lie(blocks(path)):
                os.pwrite(file.fileno(), bytes_, offset)
        chance = random.Random(2)
        with Reader(mounted / path.name, path) as reader, mounted.counting() as grew:
            for _ in range(200):
                reader.read(chance.randrange(2 * MIB), chance.randrange(20_000))
            reader.scan()
        assert grew["originReadBytes"] < 16 * MIB, lie.__name__
    assert memory(mounted.worker_pid, "VmHWM") - before < scaled_for_sanitizers(64 * MIB)


def test_a_sparse_terabyte_is_read_without_being_walked(mount, origin):
    size = scaled(64, 1024) * GIB
    path = sample(origin / "file", size, sparse=True)
    mounted = mount(origin)
    chance = random.Random(1)
    with (mounted / "file").open("rb") as ours, path.open("rb") as theirs:
        for offset in (chance.randrange(size) for _ in range(20)):
            assert os.pread(ours.fileno(), 9000, offset) == os.pread(theirs.fileno(), 9000, offset)
    assert mounted.status("file")["hfiles"] == 1
    assert mounted.stats()["originReadBytes"] < size / 50


def test_many_files_under_a_low_limit_on_descriptors(mount, origin, cleanup, record_property):
    count, open_count = scaled((20_000, 2000), (1_000_000, 10_000))
    hfile = sample(origin / "hfile", "8K", block_size="4K", no_bloom=True).read_bytes()
    names = [f"{number // 1000}/{number:032x}" for number in range(count)]
    for number, name in enumerate(names):
        (origin / name).parent.mkdir(exist_ok=True)
        (origin / name).write_bytes(hfile if number % (count // open_count) == 0 else b"")

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < open_count + 1000:
        pytest.skip(f"the hard limit on descriptors is {hard}")
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    mounted = mount(origin)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    worker, done = mounted.worker_pid, 0
    before, started = memory(worker, "VmRSS"), time.monotonic()
    for share, end in (("tenth", count // 10), ("all", count)):
        for name in names[done:end]:
            if (mounted / name).stat().st_size:
                assert cleanup.enter_context((mounted / name).open("rb", 0)).read() == hfile
        done = end
        record_property(f"seconds for {share}", round(time.monotonic() - started, 2))
        record_property(f"bytes for {share}", memory(worker, "VmRSS") - before)
    stats = mounted.stats()
    assert stats["storeFileCount"] == open_count
    cached = stats["l1CacheSize"] + stats["l2CacheSize"]
    budget = 16 * MIB + 600 * count + 2000 * open_count
    assert memory(worker, "VmRSS") - before - cached < scaled_for_sanitizers(budget)
