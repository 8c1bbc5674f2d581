"""Whatever a reader does on the mount gives what the origin holds, for few bytes fetched."""

import errno
import mmap
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Reader, blocks, corpus_files, drop_pages, sample, scaled, wait_until
from store_files import StoreFile, flip_byte

either_way = pytest.mark.parametrize("options", [[], ["--direct-io"]], ids=["paged", "direct"])


def read_all_ways(mounted, origin):
    """Every other file is first read whole, so that each way meets both cold and warm files."""
    chance = random.Random(1)
    for number, path in enumerate(sorted(origin.iterdir())):
        with Reader(mounted / path.name, path) as reader:
            size = len(reader.expected)
            for turn in range(number, number + 3):
                if turn % 2:
                    reader.scan()
                else:
                    for _ in range(scaled(15, 500)):
                        reader.read(chance.randrange(size + 9), 1 + chance.randrange(1 << 17))
                drop_pages(reader.path)


@either_way
@pytest.mark.parametrize("engine", ["offheap", "file"])
def test_the_corpus_reads_back_identical(mount, origin, engine, options):
    for path in corpus_files():
        shutil.copy(path, origin)
    mounted = mount(origin, *options, engine=engine)
    read_all_ways(mounted, origin)
    stats = mounted.stats()
    assert stats["blockCacheHitCount"] > 0
    assert stats["checksumFailureCount"] == 0


@either_way
def test_truncated_empty_and_garbage_files_read_back_identical(mount, origin, options):
    whole = sample(origin / "whole", "300K", block_size="4K", index_block_size=512).read_bytes()
    noise = random.Random(2).randbytes(len(whole))
    odd = [b"", b"x", noise, whole + b"x", whole + whole, whole[5000:], whole[-4096:]]
    odd += [whole[:cut] for cut in (8, 33, 100_000, -4096, -1)]
    odd += [noise[:cut] + whole[cut:] for cut in (50_000, -6000, -4096, -4)]
    for number, content in enumerate(odd):
        (origin / str(number)).write_bytes(content)
    read_all_ways(mount(origin, *options), origin)


def test_an_hfile_is_known_by_its_trailer_and_not_its_name(mount, origin):
    file = StoreFile(origin, "notes.txt")
    (origin / "fake.hfile").write_bytes(file.path.read_bytes()[:-1])
    mounted = mount(origin, "--direct-io")
    (mounted / "fake.hfile").read_bytes()
    assert mounted.stats()["blockCacheCount"] == 0
    file.read(mounted)
    assert file.misses(mounted) == 0


@either_way
def test_mmap_and_sendfile(mount, origin, workdir, options):
    expected = StoreFile(origin, "file").path.read_bytes()
    with (mount(origin, *options) / "file").open("rb") as file:
        for flags in (mmap.MAP_PRIVATE, mmap.MAP_SHARED):
            with mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ) as mapping:
                assert mapping[:] == expected
        with (workdir / "sent").open("wb") as sent:
            while os.sendfile(sent.fileno(), file.fileno(), None, 300_000):
                pass
    assert (workdir / "sent").read_bytes() == expected


def test_names_attributes_and_xattrs_are_the_origins(mount, origin):
    names = [b"line\nbreak", b"\xff\xfe", b"n" * 255, *(b"%d" % n for n in range(1500))]
    for name in names:
        (origin / os.fsdecode(name)).write_bytes(name)
    (origin / "link").symlink_to("7")
    (origin / "dangling").symlink_to("/no/such/place")
    os.setxattr(origin / "7", "user.note", b"\0binary")
    mounted = mount(origin)

    assert sorted(os.listdir(mounted)) == sorted(os.listdir(origin))
    for name in [*map(os.fsdecode, names[:5]), "link", "dangling", "."]:
        ours, theirs = os.lstat(mounted / name), os.lstat(origin / name)
        for field in ("st_mode", "st_size", "st_uid", "st_gid", "st_nlink", "st_mtime_ns"):
            assert getattr(ours, field) == getattr(theirs, field), (name, field)
    assert (mounted / "link").read_bytes() == b"7"
    assert os.readlink(mounted / "dangling") == "/no/such/place"
    assert os.listxattr(mounted / "7") == ["user.note"]
    assert os.getxattr(mounted / "7", "user.note") == b"\0binary"
    assert os.statvfs(mounted).f_blocks == os.statvfs(origin).f_blocks
    assert not (mounted / "absent").exists()


def test_a_directory_can_be_mounted_in_place(mount, origin):
    file = StoreFile(origin, "a/file")
    expected = file.path.read_bytes()
    mounted = mount(origin, "--direct-io", path=origin)
    assert file.path.read_bytes() == expected
    assert mounted.cached("a") > 0
    (origin / "a/new").write_text("kept")
    mounted.stop()
    assert (origin / "a/new").read_text() == "kept"


def test_a_gateway_is_cached_though_its_inode_numbers_change(mount, slow_origin, origin):
    file = StoreFile(origin, "a/file")
    gateway = slow_origin(origin, gateway=True)
    mounted = mount(gateway, "--direct-io", "--attr-timeout=0")
    mounted.set_policy("a", IN_MEMORY="true")
    with file.open(mounted) as reader:
        reader.read_blocks(file.data)
        gateway.panel.inode_shift = 1000
        reader.read_blocks(file.data)
    gateway.panel.inode_shift = 2000
    assert file.misses(mounted) == 0
    assert os.listxattr(mounted / "a") == ["user.hfcache.IN_MEMORY"]
    with pytest.raises(OSError, match="Read-only"):
        (mounted / "new").touch()


def test_missing_names_and_attributes_are_remembered(mount, slow_origin, origin):
    (origin / "file").touch()
    slow = slow_origin(origin)
    mounted = mount(slow, "--attr-timeout=60")
    before = slow.panel.metadata_calls
    for _ in range(200):
        assert (mounted / "file").exists() and not (mounted / ".file.crc").exists()
    assert slow.panel.metadata_calls - before < 40


@pytest.mark.parametrize(("options", "most"), [([], 1.5), (["--direct-io"], 1.1)])
@pytest.mark.parametrize("block_size", ["16K", "64K"])
def test_cold_random_reads_fetch_little_more_than_they_ask(
    mount, slow_origin, origin, record_property, block_size, options, most
):
    file = StoreFile(origin, "file", "48M", block_size=block_size)
    slow = slow_origin(origin)
    with file.open(mount(slow, *options)) as reader:
        asked = reader.read_blocks(file.data[: len(file.data) // 8])
    record_property("fetched per byte asked", slow.panel.read_bytes / asked)
    assert slow.panel.read_bytes <= most * asked


def test_many_cold_readers_of_a_block_cause_one_fetch(mount, slow_origin, origin):
    file = StoreFile(origin, "file")
    slow = slow_origin(origin)
    mounted = mount(slow, "--direct-io")
    with file.open(mounted) as reader, ThreadPoolExecutor(16) as pool:
        reader.read_blocks(file.data[:1])
        before = slow.panel.reads
        with slow.stalled(metadata=False):
            readers = [pool.submit(reader.read_blocks, file.data[1:2]) for _ in range(16)]
            wait_until(lambda: mounted.stats()["sharedFetchCount"] == 15, "readers to queue")
        for each in readers:
            each.result()
    assert slow.panel.reads - before == 1


def test_index_and_bloom_blocks_go_to_l1_and_data_to_l2(mount, origin):
    file = StoreFile(origin, "file", block_size="4K", index_block_size="1K")
    mounted = mount(origin, "--direct-io")
    file.read(mounted, file.metadata)
    stats = mounted.stats()
    assert stats["l1CacheCount"] >= len(file.metadata) - 1
    assert stats["l2CacheCount"] == stats["blockCacheDataBlockCount"] == 0
    assert file.misses(mounted, file.data[:20]) == 20
    assert mounted.stats()["l2CacheCount"] == 20


def test_a_block_with_a_bad_checksum_is_served_as_it_is_and_not_cached(mount, origin):
    file = StoreFile(origin, "file")
    flip_byte(file.path, file.data[0].offset + 500)
    mounted = mount(origin, "--direct-io")
    file.read(mounted)
    assert file.misses(mounted) == 1
    assert mounted.stats()["checksumFailureCount"] >= 1


@pytest.mark.parametrize("position", [0, 8000], ids=["header", "data"])
@pytest.mark.parametrize("failure_count", [1, 3])
def test_a_retry_after_a_transient_corruption_reaches_the_origin(
    mount, slow_origin, origin, position, failure_count
):
    file = StoreFile(origin, "file")
    slow = slow_origin(origin)
    with file.open(mount(slow, "--attr-timeout=600")) as reader:
        os.posix_fadvise(reader.fd, 0, 0, os.POSIX_FADV_RANDOM)
        for block in sorted(file.data)[10:100:10]:
            flip_byte(file.path, block.offset + position)
            for _ in range(failure_count):
                with pytest.raises(AssertionError, match="wrong bytes"):
                    reader.read_blocks([block])
            flip_byte(file.path, block.offset + position)
            reader.read_blocks([block])


@either_way
def test_an_error_of_the_origin_reaches_only_those_who_miss(mount, slow_origin, origin, options):
    file = StoreFile(origin, "file", "8M")
    slow = slow_origin(origin)
    with file.open(mount(slow, *options)) as reader:
        reader.read_blocks(file.data[:1])
        drop_pages(reader.path)
        slow.panel.read_errno = errno.EIO
        reader.read_blocks(file.data[:1])
        with pytest.raises(OSError, match="Input/output"):
            reader.read_blocks(file.data[1:2])
        slow.panel.read_errno = 0
        reader.scan()


def test_a_file_beyond_four_gibibytes(mount, origin):
    path = sample(origin / "file", "5G", sparse=True)
    last = blocks(path)[-1]
    with (mount(origin) / "file").open("rb") as ours, path.open("rb") as theirs:
        for offset in ((1 << 32) - 5000, last.offset - 5000) * 2:
            assert os.pread(ours.fileno(), 9000, offset) == os.pread(theirs.fileno(), 9000, offset)
