"""A store behind the mount to a mapped page that is already dirty, which changes no timestamp."""

import mmap
import os
import time

import harness
import pytest
from harness import sample, wait_until
from harness.unmount import force_unmount

OFFSET = 100_000
OPTIONS = ("--attr-timeout=0.2", "--sweep-interval=0.2")


@pytest.fixture
def overlay(root, workdir, cleanup):
    layers = {name: workdir / name for name in ("lowerdir", "upperdir", "workdir")}
    mount_point = workdir / "overlay"
    for directory in (*layers.values(), mount_point):
        directory.mkdir()
    options = ",".join(f"{name}={directory}" for name, directory in layers.items())
    command = ["mount", "-t", "overlay", "-o", options, "overlay", mount_point]
    if harness.run(*command, check=False).returncode:
        pytest.skip("needs overlayfs")
    cleanup.callback(force_unmount, mount_point)
    return mount_point


def read_byte(path):
    return path.read_bytes()[OFFSET]


@pytest.mark.parametrize("is_hfile", [True, False], ids=["hfile", "other"])
@pytest.mark.parametrize("filesystem", ["local", "overlay", "fuse"])
def test_a_store_to_a_dirty_page_is_seen(request, mount, slow_origin, filesystem, is_hfile):
    directory = request.getfixturevalue("overlay" if filesystem == "overlay" else "origin")
    path = directory / "file"
    if is_hfile:
        sample(path, "512K")
    else:
        path.write_bytes(bytes(2 * OFFSET))
    origin = slow_origin(directory) if filesystem == "fuse" else directory
    mounted = mount(origin, *OPTIONS, "--verify-rate=64M")

    with path.open("r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0, trackfd=False)
    with mapping:
        # A block with a bad checksum would not be cached, so this store keeps the value.
        mapping[OFFSET] = old_value = mapping[OFFSET]
        os.utime(path, (1, 1))
        # Pages that are read within a clock tick of a change are dropped in any case.
        for _ in range(2):
            assert read_byte(mounted / "file") == old_value
            time.sleep(0.25)
        assert read_byte(mounted / "file") == old_value
        assert (mounted.stats()["blockCacheCount"] > 0) == is_hfile
        mapping[OFFSET] = old_value ^ 1
    wait_until(lambda: read_byte(mounted / "file") == old_value ^ 1, "the new byte")
