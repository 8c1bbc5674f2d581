"""A blocking range lock fails with EDEADLK exactly where it would at the origin."""

import select
import subprocess
import sys

import pytest
from harness import hfcache
from harness.programs import TIMEOUT

LOCKER_PROGRAM = """
import errno, fcntl, functools, struct, sys
open_once = functools.cache(lambda path: open(path, "a+"))
for line in sys.stdin:
    operation, offset, path = line.split()
    try:
        if operation == "F_OFD_SETLKW":
            lock = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, int(offset), 1, 0)
            fcntl.fcntl(open_once(path), fcntl.F_OFD_SETLKW, lock)
        else:
            fcntl.lockf(open_once(path), getattr(fcntl, operation), 1, int(offset))
        print("locked", flush=True)
    except OSError as error:
        print("EDEADLK" if error.errno == errno.EDEADLK else error, flush=True)
        break
"""


class Locker:
    """A process that locks single bytes, and exits after its first error."""

    def __init__(self):
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-c", LOCKER_PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def request_lock(self, path, offset, operation="LOCK_EX"):
        self.process.stdin.write(f"{operation} {offset} {path}\n".encode())

    def has_result(self, timeout):
        return bool(select.select([self.process.stdout], [], [], timeout)[0])

    def read_result(self):
        assert self.has_result(TIMEOUT), "the lock request is still blocked"
        return self.process.stdout.readline().decode().strip()

    def acquire_lock(self, *arguments):
        self.request_lock(*arguments)
        assert self.read_result() == "locked"

    def exit_after_last_request(self):
        self.process.stdin.close()


@pytest.fixture
def start_lockers(cleanup):
    def start_processes(count):
        lockers = [Locker() for _ in range(count)]
        for locker in lockers:
            cleanup.enter_context(locker.process)
            cleanup.callback(locker.process.kill)
        return lockers

    return start_processes


def collect_results(lockers):
    for locker in lockers:
        locker.exit_after_last_request()
    return sorted(locker.read_result() for locker in lockers)


def test_a_cycle_through_three_files_fails_one_request_after_a_reload(mount, origin, start_lockers):
    mounted = mount(origin)
    lockers = start_lockers(3)
    for index, locker in enumerate(lockers):
        locker.acquire_lock(mounted / f"file-{index}", 0)
    hfcache("reload", mounted)
    for index, locker in enumerate(lockers):
        locker.request_lock(mounted / f"file-{(index + 1) % 3}", 0)
    assert collect_results(lockers) == ["EDEADLK", "locked", "locked"]


def test_of_three_upgrades_of_a_shared_lock_one_succeeds(mount, origin, start_lockers):
    mounted = mount(origin)
    lockers = start_lockers(3)
    for locker in lockers:
        locker.acquire_lock(mounted / "file", 7, "LOCK_SH")
    for locker in lockers:
        locker.request_lock(mounted / "file", 7)
    assert collect_results(lockers) == ["EDEADLK", "EDEADLK", "locked"]


def test_a_cycle_with_a_process_at_the_origin_is_detected(mount, origin, start_lockers):
    paths = [mount(origin) / "file", origin / "file"]
    lockers = start_lockers(2)
    for index, locker in enumerate(lockers):
        locker.acquire_lock(paths[index], index)
    for index, locker in enumerate(lockers):
        locker.request_lock(paths[index], 1 - index)
    assert collect_results(lockers) == ["EDEADLK", "locked"]


def test_a_chain_of_waiters_is_no_deadlock(mount, origin, start_lockers):
    path = mount(origin) / "file"
    holder, *waiters = lockers = start_lockers(3)
    for index, locker in enumerate(lockers):
        locker.acquire_lock(path, index)
    for index, waiter in enumerate(waiters):
        waiter.request_lock(path, index)
    assert not any(waiter.has_result(0.6) for waiter in waiters)
    holder.exit_after_last_request()
    assert collect_results(waiters) == ["locked", "locked"]


def test_a_cycle_of_open_file_description_locks_blocks(root, mount, origin, start_lockers):
    path = mount(origin) / "file"
    first, second = lockers = start_lockers(2)
    for index, locker in enumerate(lockers):
        locker.acquire_lock(path, index, "F_OFD_SETLKW")
    for index, locker in enumerate(lockers):
        locker.request_lock(path, 1 - index, "F_OFD_SETLKW")
    assert not any(locker.has_result(0.3) for locker in lockers)
    first.process.kill()
    assert second.read_result() == "locked"
