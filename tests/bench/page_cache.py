"""A budget for the page cache, which no peer can keep by itself."""

import contextlib
import os
import re
import threading
import unittest
from collections.abc import Iterator
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")


class _Cgroup:
    """A new memory cgroup, of either version, whose limit slows a process but never kills it."""

    def __init__(self, name: str) -> None:
        listing = Path("/proc/self/cgroup").read_text()
        first_version = re.search(r":memory:/(.*)", listing)
        if first_version:
            self.own = parent = CGROUPS / "memory" / first_version[1]
        else:
            own = Path(listing.partition("0::/")[2].strip())
            self.own, parent = CGROUPS / own, CGROUPS / own.parent
        if not os.access(parent, os.W_OK):
            raise unittest.SkipTest(f"needs to make a cgroup in {parent}")
        self.path = parent / name
        self.path.mkdir()
        self._limit = self.path / ("memory.limit_in_bytes" if first_version else "memory.high")
        if first_version:
            (self.path / "memory.oom_control").write_text("1")

    def leave_for_pages(self, size: int) -> None:
        lines = (self.path / "memory.stat").read_text().splitlines()
        private = sum(int(line.split()[1]) for line in lines if line.startswith(("rss ", "anon ")))
        with contextlib.suppress(OSError):  # busy, if the process has grown meanwhile
            self._limit.write_text(str(size + private))

    def remove(self) -> None:
        for pid in (self.path / "cgroup.procs").read_text().split():
            (self.own / "cgroup.procs").write_text(pid)
        self.path.rmdir()


@contextlib.contextmanager
def limited(pid: int, size: int) -> Iterator[None]:
    """Limits the page cache that a process fills from now on, however its own memory grows."""
    group, ended = _Cgroup(f"hfcache-bench-{pid}"), threading.Event()

    def follow() -> None:
        while not ended.wait(0.1):
            group.leave_for_pages(size)

    with contextlib.ExitStack() as stack:
        stack.callback(group.remove)
        group.leave_for_pages(size)
        (group.path / "cgroup.procs").write_text(str(pid))
        follower = threading.Thread(target=follow)
        follower.start()
        stack.callback(follower.join)
        stack.callback(ended.set)
        yield
