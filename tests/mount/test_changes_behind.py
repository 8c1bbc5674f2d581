"""A change made behind the mount is seen after --attr-timeout, in the kernel's pages too."""

import os
import time

import pytest
from harness import sample
from store_files import StoreFile

TIMEOUT = 0.2


def let_timeout_pass():
    time.sleep(TIMEOUT + 0.1)


def replace(path, other):
    other.rename(path)


def rewrite(path, other):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(other.read_bytes()[100_000:300_000])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path, other):
    os.truncate(path, 200_001)


def grow(path, other):
    with path.open("ab") as file:
        file.write(other.read_bytes())


def delete_and_restore(path, other):
    content, before = path.read_bytes(), path.stat()
    path.unlink()
    path.write_bytes(content[:100_000] + bytes(1000) + content[101_000:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


IN_PLACE = (rewrite, truncate, grow)


@pytest.mark.parametrize("options", [[], ["--direct-io"]], ids=["paged", "direct"])
@pytest.mark.parametrize("held_open", [False, True], ids=["closed", "open"])
def test_a_changed_file_reads_right(mount, origin, workdir, held_open, options):
    changes = (replace, delete_and_restore, *IN_PLACE)
    files = {change: StoreFile(origin, change.__name__, "512K") for change in changes}
    deleted = StoreFile(origin, "deleted", "512K")
    mounted = mount(origin, f"--attr-timeout={TIMEOUT}", *options)
    readers = {change: file.open(mounted) for change, file in files.items()}
    deleted.read(mounted)
    for reader in readers.values():
        reader.scan()
        if not held_open:
            reader.close()

    for change, file in files.items():
        change(file.path, sample(workdir / "other", "512K", block_size="16K", seed=2))
    deleted.path.unlink()
    let_timeout_pass()

    for change, reader in readers.items() if held_open else ():
        with reader:
            if change in IN_PLACE:
                reader.expected = files[change].path.read_bytes()
            reader.scan()
    for file in files.values():
        with file.open(mounted) as reader:
            reader.scan()
    with pytest.raises(FileNotFoundError):
        (mounted / "deleted").read_bytes()


def test_files_in_a_renamed_directory_keep_their_blocks(mount, origin):
    file = StoreFile(origin, "old/f/file")
    mounted = mount(origin, f"--attr-timeout={TIMEOUT}", "--direct-io")
    file.read(mounted)
    (origin / "old").rename(origin / "new")
    file.moved(origin, "new/f/file")
    let_timeout_pass()
    assert file.misses(mounted) == 0
    assert os.listdir(mounted) == ["new"]


@pytest.mark.parametrize("held_open", [False, True], ids=["closed", "held"])
def test_a_file_replaced_behind_a_gateway_with_its_old_time_reads_right(
    mount, slow_origin, origin, cleanup, held_open
):
    file = StoreFile(origin, "file", rows="random")
    before = file.path.stat()
    mounted = mount(slow_origin(origin, gateway=True), f"--attr-timeout={TIMEOUT}")
    file.read(mounted)
    if held_open:
        cleanup.enter_context(file.open(mounted))
    sample(file.path, "2M", block_size="16K", rows="random", seed=2)
    os.utime(file.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    let_timeout_pass()
    with file.open(mounted) as reader:
        reader.scan()


def test_a_file_that_is_still_being_written_is_cached_once_it_is_whole(mount, origin):
    file = StoreFile(origin, "file")
    whole = file.path.read_bytes()
    os.truncate(file.path, 1_000_000)
    mounted = mount(origin, f"--attr-timeout={TIMEOUT}", "--direct-io")
    with file.open(mounted) as reader:
        reader.scan()
        assert mounted.stats()["blockCacheCount"] == 0
        with file.path.open("ab") as writer:
            writer.write(whole[1_000_000:])
        let_timeout_pass()
        reader.expected = whole
        reader.scan()
    file.read(mounted)
    assert file.misses(mounted) == 0
