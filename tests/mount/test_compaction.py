"""Flushes and compactions through a mount, with the opens and threads that HBase uses."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import harness
import preloaded
import pytest
from harness import Reader, wait_until
from store_files import FAMILY, REGION, TABLE, StoreFile


def write_store_file(mounted, output, inputs=()):
    """Writes `output` from a new thread, which reads `inputs` meanwhile, and commits it."""
    temporary_path = mounted / TABLE / REGION / ".tmp/f/output"
    temporary_path.parent.mkdir(parents=True, exist_ok=True)
    content = output.path.read_bytes()

    def write():
        with contextlib.ExitStack() as stack:
            readers = [stack.enter_context(file.open(mounted)) for file in inputs]
            writer = stack.enter_context(temporary_path.open("wb", buffering=0))
            writer.write(content[:100])
            for reader in readers:
                reader.scan(step=64 << 10)
            writer.write(content[100:])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write).result()
    temporary_path.rename(mounted / output.name)
    mounted.settle()


@pytest.mark.parametrize("options", [[], ["--direct-io"]], ids=["paged", "direct"])
def test_a_compaction_inherits_the_hot_range_and_admits_no_input(mount, origin, workdir, options):
    old = StoreFile(origin, f"{FAMILY}/old", "4M", seed=1)
    new = StoreFile(workdir, f"{FAMILY}/new", "4M", seed=2, compacted=True)
    mounted = mount(origin, "--cache-data-on-write", *options)
    with old.open(mounted) as store_reader:
        store_reader.read_blocks(reversed(sorted(old.data)[100:140]))
        cached_count = mounted.cached(old.name)
        with mounted.counting() as counted:
            write_store_file(mounted, new, [old])

        assert counted["blockCacheDataHitCount"] == counted["blockCacheDataMissCount"] == 0
        assert mounted.cached(old.name) == mounted.cached(new.name) == cached_count < 100
        assert counted["compactionOutputCount"] == 1
        assert counted["compactionSkippedBytes"] > counted["compactionInheritedBytes"] > 0
    assert new.misses(mounted, sorted(new.data)[105:115]) == 0


def test_a_flush_is_cached_after_the_last_one_was_read(mount, origin, workdir):
    first, second = (StoreFile(workdir, f"{FAMILY}/{seed}", seed=seed) for seed in range(2))
    (origin / FAMILY).mkdir(parents=True)
    mounted = mount(origin, "--direct-io")
    write_store_file(mounted, first)
    assert mounted.cached(first.name) == 0
    assert first.misses(mounted, first.metadata) == 0

    first.read(mounted)
    write_store_file(mounted, second)
    assert second.misses(mounted) == 0


def test_a_change_behind_the_mount_right_after_a_write_is_seen(mount, origin, workdir):
    file = StoreFile(workdir, "file", "64K")
    mounted = mount(origin, "--cache-data-on-write", "--direct-io", "--attr-timeout=0")
    for index in range(20):
        name = f"file{index}"
        (mounted / name).write_bytes(file.path.read_bytes())
        with (origin / name).open("r+b") as behind:
            behind.seek(100)
            behind.write(b"changed")
        with Reader(mounted / name, origin / name) as reader:
            reader.scan()


def test_a_change_behind_the_mount_between_two_writes_is_seen(mount, origin, workdir):
    file = StoreFile(workdir, "file", "256K")
    content = file.path.read_bytes()
    mounted = mount(origin, "--cache-data-on-write", "--direct-io")
    with (mounted / "file").open("wb", buffering=0) as writer:
        writer.write(content[:100_000])
        written_at = (origin / "file").stat().st_mtime_ns

        def change_file():
            with (origin / "file").open("r+b") as behind:
                behind.seek(100)
                behind.write(b"changed")
            return (origin / "file").stat().st_mtime_ns != written_at

        wait_until(change_file)
        writer.write(content[100_000:])
    assert (mounted / "file").read_bytes() == (origin / "file").read_bytes()


def test_a_file_with_a_hole_is_not_searched_for_blocks(mount, origin, workdir):
    content = StoreFile(workdir, "file", "256K").path.read_bytes()
    mounted = mount(origin, "--cache-data-on-write")
    with mounted.counting() as counted, (mounted / "file").open("wb", buffering=0) as writer:
        writer.write(content[:4])
        writer.seek(4096)
        writer.write(content[4096:])
    assert counted["cacheOnWriteCount"] == 0


@pytest.mark.parametrize("content", [b"short", bytes(4096)], ids=["short", "long"])
def test_a_written_file_that_is_no_hfile_is_ignored(mount, origin, content):
    mounted = mount(origin)
    (mounted / "file").write_bytes(content)
    assert (mounted / "file").read_bytes() == content
    assert mounted.stats()["blockCacheCount"] == 0


@pytest.fixture
def whole_second_disk(root, workdir, cleanup):
    """An ext4 filesystem whose inodes have no space for nanoseconds."""
    image, mount_point = workdir / "image", workdir / "disk"
    mount_point.mkdir()
    harness.run(preloaded.need("mkfs.ext4"), "-q", "-I", "128", image, "8M")
    if harness.run("mount", "-o", "loop", image, mount_point, check=False).returncode:
        pytest.skip("needs a loop device")
    cleanup.callback(harness.run, "umount", "--lazy", mount_point)
    return mount_point


@pytest.mark.parametrize("filesystem", ["fuse", "nested-fuse", "whole-seconds"])
def test_writes_are_cached_only_on_request_if_mtime_can_hide_a_writer(
    request, mount, slow_origin, origin, workdir, filesystem
):
    first, second = (StoreFile(workdir, f"{FAMILY}/{seed}", "256K", seed=seed) for seed in range(2))
    if filesystem == "whole-seconds":
        source = request.getfixturevalue("whole_second_disk")
    else:
        source = slow_origin(origin).path
    (source / FAMILY).mkdir(parents=True)
    is_nested = filesystem == "nested-fuse"
    mounted = mount(source.parent if is_nested else source, "--read-write")
    directory = mounted / source.name if is_nested else mounted.path
    temporary_directory = directory / TABLE / REGION / ".tmp/f"
    temporary_directory.mkdir(parents=True)

    with mounted.counting() as counted:
        (temporary_directory / "first").write_bytes(first.path.read_bytes())
    assert counted["writeCount"] > 0 == counted["cacheOnWriteCount"]
    mounted.set_policy("", CACHE_INDEX_ON_WRITE="true")
    (temporary_directory / "second").write_bytes(second.path.read_bytes())
    assert mounted.cached("", "ROOT_INDEX") > 0
