"""Replacing a mount's worker, and the load that must not notice."""

import contextlib
import json
import os
import re
import signal
import sys
import unittest
from pathlib import Path
from typing import Any

import harness
import preloaded
from harness import Mount


def need_resend() -> None:
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 9):
        raise unittest.SkipTest("needs Linux 6.9, which can send requests again")


def replace_worker(mounted: Mount, by: signal.Signals = signal.SIGKILL) -> None:
    """Signals the worker, and returns once another serves."""
    need_resend()
    mounted.expect_restarts = True
    old = mounted.worker_pid
    os.kill(old, by)
    harness.wait_until(lambda: mounted.worker_pid != old, "a new worker")


def reload(mounted: Mount) -> None:
    harness.hfcache("reload", mounted)


def descriptors(pid: int) -> list[str]:
    """What the process has open."""
    found = []
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(os.readlink(entry))
    return sorted(found)


class Load:
    """A steady_load.py over the *.hfile at the top of a mount."""

    def __init__(
        self, cleanup: contextlib.ExitStack, mounted: Mount, *roles: str, preload: bool = False
    ) -> None:
        launcher = [harness.hfcache_path(), "run", "--"] if preload else []
        script = Path(__file__).with_name("steady_load.py")
        self._process = cleanup.enter_context(
            preloaded.talking_to(*launcher, sys.executable, script, mounted, mounted.origin, *roles)
        )
        self.await_progress()

    @staticmethod
    def _checked(line: str) -> list[dict[str, Any]]:
        roles = json.loads(line)
        assert not any(role["failure"] for role in roles), roles
        return roles

    def _steps(self) -> list[int]:
        print(file=self._process.stdin)
        return [role["steps"] for role in self._checked(self._process.stdout.readline())]

    def await_progress(self, steps: int = 5) -> None:
        goals = [made + steps for made in self._steps()]
        harness.wait_until(lambda: all(map(int.__ge__, self._steps(), goals)), "every role")

    def finish(self) -> list[dict[str, Any]]:
        """Fails if any role did, and otherwise returns their reports."""
        self._process.stdin.close()
        self._process.stdin = None
        roles = self._checked(self._process.stdout.readline())
        self._process.wait(harness.programs.TIMEOUT)
        return roles
