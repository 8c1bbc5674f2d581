"""Finding and removing mounts without touching them, since a broken one may hang."""

import os
import re
from pathlib import Path

from .programs import run


def mount_points() -> list[Path]:
    """Every mount point, in the order of mounting."""
    lines = Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]
    octal = re.compile(rb"\\([0-7]{3})")
    return [
        Path(os.fsdecode(octal.sub(lambda code: bytes([int(code[1], 8)]), line.split(b" ")[4])))
        for line in lines
    ]


def is_mounted(path: Path) -> bool:
    return path in mount_points()


def force_unmount(path: Path) -> None:
    """Removes the mount at `path`, if any. For root this also fails the requests in flight."""
    if not is_mounted(path):
        return
    if os.geteuid() == 0:
        run("umount", "--force", "--lazy", "--no-canonicalize", "--internal-only", path)
    else:
        run("fusermount3", "-u", "-z", path)


def force_unmount_beneath(directory: Path) -> None:
    for path in reversed(mount_points()):
        if path.is_relative_to(directory):
            force_unmount(path)
