"""The fixtures of every pytest suite. What they are made of is in tests/harness."""

import contextlib
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import harness
import pytest
from harness import Mount, ServedDaemon, SlowOrigin
from harness.unmount import force_unmount_beneath


def pytest_configure(config: pytest.Config) -> None:
    # What the tests make must be readable by the other users that they become.
    os.umask(0o022)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(harness.scaled(300, 3600)))


@pytest.fixture(scope="session")
def build() -> Path:
    return harness.build_directory()


@pytest.fixture(scope="session")
def corpus() -> Path:
    return harness.shared_directory("corpus")


@pytest.fixture
def root() -> None:
    """Skips the test unless it runs as root."""
    harness.need_root()


@pytest.fixture
def workdir() -> Iterator[Path]:
    """As tmp_path, but other users can enter it, and it is removed with any mount left in it."""
    path = Path(tempfile.mkdtemp(prefix="hfcache-test-")).resolve()
    path.chmod(0o755)
    yield path
    force_unmount_beneath(path)
    shutil.rmtree(path)


@pytest.fixture
def origin(workdir: Path) -> Path:
    """An empty directory."""
    path = workdir / "origin"
    path.mkdir()
    return path


@pytest.fixture
def cleanup(request: pytest.FixtureRequest, workdir: Path) -> Iterator[contextlib.ExitStack]:
    """Closes what it is given when the test ends, last first."""
    # No signal frees a thread that waits for a hung mount, so the time limit needs this help.
    limit = request.node.get_closest_marker("timeout").args[0]
    watchdog = threading.Timer(limit + 5, force_unmount_beneath, [workdir])
    watchdog.start()
    try:
        with contextlib.ExitStack() as stack:
            yield stack
    finally:
        watchdog.cancel()


@pytest.fixture
def mount(workdir: Path, cleanup: contextlib.ExitStack) -> Callable[..., Mount]:
    """mount(origin, "--direct-io", ...) returns a running Mount, or with start=False a new one.

    engine="file" and the like choose the L2 engine, with its files in the Mount's home.
    """
    homes = (workdir / f"mount-{number}" for number in itertools.count())

    def make(
        origin: object, *options: object, engine: str = "", start: bool = True, **settings: Any
    ) -> Mount:
        home = next(homes)
        if engine:
            options += (f"--l2-engine={harness.engine_option(engine, home)}",)
        # Tests count the reads that reach a SlowOrigin, and background reads would add to them.
        if isinstance(origin, SlowOrigin) and not any("--verify-rate" in str(o) for o in options):
            options += ("--verify-rate=0",)
        made = Mount(origin, home, *options, **settings)
        cleanup.callback(made.close)
        return made.start() if start else made

    return make


@pytest.fixture
def serve(workdir: Path, cleanup: contextlib.ExitStack) -> Callable[..., ServedDaemon]:
    """As `mount`, but serve("--compress=lz4", ...) returns a ServedDaemon."""
    homes = (workdir / f"serve-{number}" for number in itertools.count())

    def create_daemon(
        *options: object, engine: str = "", start: bool = True, **settings: Any
    ) -> ServedDaemon:
        home = next(homes)
        if engine:
            options += (f"--l2-engine={harness.engine_option(engine, home)}",)
        daemon = ServedDaemon(home, *options, **settings)
        cleanup.callback(daemon.close)
        return daemon.start() if start else daemon

    return create_daemon


@pytest.fixture
def slow_origin(workdir: Path, cleanup: contextlib.ExitStack) -> Callable[..., SlowOrigin]:
    """slow_origin(directory, latency=0.001, gateway=True) returns a SlowOrigin to mount."""
    homes = (workdir / f"slow-origin-{number}" for number in itertools.count())

    def make(directory: Path, **settings: Any) -> SlowOrigin:
        return cleanup.enter_context(SlowOrigin(directory, next(homes), **settings))

    return make


@pytest.fixture
def slow_disk(
    root: None, workdir: Path, slow_origin: Callable[..., SlowOrigin], cleanup: contextlib.ExitStack
) -> tuple[Path, SlowOrigin]:
    """A filesystem on a block device, and the SlowOrigin that can make that device hang."""
    if not shutil.which("mkfs.ext4"):
        pytest.skip("needs mkfs.ext4")
    image, point = workdir / "images" / "disk", workdir / "disk"
    image.parent.mkdir()
    point.mkdir()
    harness.run("mkfs.ext4", "-q", image, "96M")
    slow = slow_origin(image.parent)
    if harness.run("mount", "-o", "loop", slow.path / "disk", point, check=False).returncode:
        pytest.skip("needs a loop device")
    cleanup.callback(harness.run, "umount", "--lazy", point)
    return point, slow
