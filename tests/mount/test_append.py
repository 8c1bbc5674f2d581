"""An append through the mount never overwrites what another writer has appended at the origin."""

import ctypes
import errno
import fcntl
import mmap
import os
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import preloaded
import pytest
from harness import MIB
from upheaval import need_resend

RWF_DSYNC, RWF_APPEND, RWF_NOAPPEND = 0x2, 0x10, 0x20


def open_with_flag(path, access_mode):
    return os.open(path, access_mode | os.O_APPEND)


def open_with_fcntl(path, access_mode):
    fd = os.open(path, access_mode)
    fcntl.fcntl(fd, fcntl.F_SETFL, os.O_APPEND)
    return fd


def open_with_fdopen(path, access_mode):
    fd = os.open(path, access_mode)
    assert ctypes.CDLL(None).fdopen(fd, b"a")
    return fd


def open_and_toggle_flag(path, access_mode):
    fd = open_with_flag(path, access_mode)
    fcntl.fcntl(fd, fcntl.F_SETFL, 0)
    os.pwrite(fd, b"1", 0)
    fcntl.fcntl(fd, fcntl.F_SETFL, os.O_APPEND)
    return fd


def open_and_write_mapping(path, _access_mode):
    fd = open_with_flag(path, os.O_RDWR)
    with mmap.mmap(fd, 1) as mapping:
        mapping[:1] = b"1"
        mapping.flush()
    return fd


def append_bytes(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize("access_mode", [os.O_WRONLY, os.O_RDWR], ids=["wronly", "rdwr"])
@pytest.mark.parametrize(
    "open_file",
    [
        open_with_flag,
        open_with_fcntl,
        open_with_fdopen,
        open_and_toggle_flag,
        open_and_write_mapping,
    ],
)
def test_append_follows_bytes_of_another_writer(mount, origin, open_file, access_mode):
    (origin / "log").write_bytes(b"1;")
    mounted = mount(origin)
    with os.fdopen(open_file(mounted / "log", access_mode), "wb", buffering=0) as file:
        append_bytes(origin / "log", b"OTHER;")
        file.write(b"APPEND;")
    assert (origin / "log").read_bytes() == b"1;OTHER;APPEND;"
    assert (mounted / "log").read_bytes() == b"1;OTHER;APPEND;"


def test_dirty_mapped_page_does_not_overwrite_another_writer(mount, origin):
    (origin / "log").write_bytes(b"1;")
    with (
        (mount(origin) / "log").open("a+b", buffering=0) as file,
        mmap.mmap(file.fileno(), 2) as mapping,
    ):
        mapping[:1] = b"2"
        append_bytes(origin / "log", b"OTHER;")
        file.write(b"APPEND;")
        mapping.flush()
    assert (origin / "log").read_bytes() == b"2;OTHER;APPEND;"


def test_appends_and_page_writeback_share_a_descriptor(mount, origin):
    record_count = 300
    (origin / "log").write_bytes(bytes(mmap.PAGESIZE))
    with (
        (mount(origin) / "log").open("a+b", buffering=0) as file,
        mmap.mmap(file.fileno(), mmap.PAGESIZE) as mapping,
        ThreadPoolExecutor(1) as pool,
    ):

        def append_records():
            for index in range(record_count):
                append_bytes(origin / "log", b"origin %d\n" % index)
                file.write(b"mount %d\n" % index)

        appender = pool.submit(append_records)
        while not appender.done():
            mapping[:1] = b"x"
            mapping.flush()
        appender.result()
    records = b"".join(b"origin %d\nmount %d\n" % (index, index) for index in range(record_count))
    assert (origin / "log").read_bytes()[mmap.PAGESIZE :] == records


@pytest.mark.parametrize("other_bytes", [b"", b"O;", b"CRASH TEST RECORD;"], ids=len)
@pytest.mark.parametrize("crash_point", ["before-write", "mid-write", "after-write", "reply"])
def test_resent_append_is_written_once(mount, origin, crash_point, other_bytes):
    """An identical record from either writer must not be mistaken for the resent one."""
    need_resend()
    record = b"CRASH TEST RECORD;"
    (origin / "log").write_bytes(b"1;")
    mounted = mount(origin, start=False)
    trigger_file = mounted.home / "crash"
    mounted.env = {
        "LD_PRELOAD": str(preloaded.program("libworker_faults.so")),
        "WORKER_FAULTS_TRIGGER_FILE": str(trigger_file),
        "WORKER_FAULTS_CRASH_POINT": crash_point,
    }
    mounted.expect_restarts = True
    with (mounted.start() / "log").open("ab", buffering=0) as file:
        append_bytes(origin / "log", other_bytes)
        file.write(record)
        append_bytes(origin / "log", other_bytes)
        trigger_file.touch()
        assert file.write(record) == len(record)
    assert mounted.stats()["workerRestartCount"] == 1
    assert (origin / "log").read_bytes() == b"1;" + (other_bytes + record) * 2


def test_append_to_an_uncached_page_does_not_wait_for_invalidation(mount, origin):
    """The kernel keeps such a page locked until the reply, so each wait would last 0.5 s."""
    (origin / "log").write_bytes(b"1;")
    with (mount(origin) / "log").open("a+b", buffering=0) as file:
        append_bytes(origin / "log", b"OTHER;")
        start_time = time.monotonic()
        for _ in range(40):
            file.write(b"APPEND;")
        assert time.monotonic() - start_time < 10
    assert (origin / "log").read_bytes() == b"1;OTHER;" + b"APPEND;" * 40


def pwritev2(fd, data, offset, flags):
    """Returns the byte count or the negative errno. Python may be built without this call."""
    vector = (ctypes.c_char_p * 2)(data, len(data))
    count = ctypes.CDLL(None, use_errno=True).pwritev2(fd, vector, 1, ctypes.c_long(offset), flags)
    return -ctypes.get_errno() if count < 0 else count


either_access_mode = pytest.mark.parametrize(
    "access_mode", [os.O_WRONLY, os.O_RDWR], ids=["wronly", "rdwr"]
)


@either_access_mode
@pytest.mark.parametrize(
    ("open_flags", "write_flags", "offset", "expected"),
    [
        (0, RWF_APPEND, 0, b"1;2;OTHER;NEW"),
        (0, RWF_DSYNC, 4, b"1;2;NEWER;"),
        (0, 0, 4, b"1;2;NEWER;"),
        (os.O_APPEND, RWF_DSYNC, 0, b"1;2;OTHER;NEW"),
        (os.O_APPEND, RWF_NOAPPEND, 0, b"NEW;OTHER;"),
        (os.O_APPEND, RWF_NOAPPEND, 4, b"1;2;NEWER;"),
    ],
)
def test_the_flags_of_pwritev2_apply_as_at_the_origin(
    mount, origin, access_mode, open_flags, write_flags, offset, expected
):
    mounted = mount(origin)
    for directory in (origin, mounted):
        (origin / "log").write_bytes(b"1;")
        fd = os.open(directory / "log", access_mode | open_flags)
        with os.fdopen(fd, "wb", buffering=0):
            os.pwrite(fd, b"2;", 2)
            append_bytes(origin / "log", b"OTHER;")
            result = pwritev2(fd, b"NEW", offset, write_flags)
        if result == -errno.EOPNOTSUPP and directory is origin:
            pytest.skip("RWF_NOAPPEND needs Linux 6.9")
        assert result == 3
        assert (origin / "log").read_bytes() == (directory / "log").read_bytes() == expected


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "fuse"])
def test_concurrent_rwf_append_loses_no_record(mount, slow_origin, origin, is_remote):
    (origin / "log").touch()
    source = slow_origin(origin).path if is_remote else origin
    mounted = mount(source, "--read-write")
    records = [[b"%d %d\n" % (writer, index) for index in range(500)] for writer in range(2)]

    def append_records(directory, lines):
        with (directory / "log").open("r+b", buffering=0) as file:
            for line in lines:
                assert pwritev2(file.fileno(), line, 0, RWF_APPEND) == len(line)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(append_records, (source, mounted), records))
    actual = (origin / "log").read_bytes().splitlines(keepends=True)
    assert sorted(actual) == sorted(records[0] + records[1])


@pytest.mark.parametrize(
    ("open_flags", "write_flags"), [(os.O_APPEND, 0), (0, RWF_APPEND)], ids=["open", "write"]
)
@pytest.mark.parametrize("other_bytes", [b"", b"OTHER;"], ids=len)
def test_the_parts_of_a_direct_append_stay_in_order(
    mount, origin, open_flags, write_flags, other_bytes
):
    """The kernel sends the requests of one O_DIRECT write concurrently."""
    data = b"".join(bytes([value]) * MIB for value in range(16))
    (origin / "log").touch()
    fd = os.open(mount(origin) / "log", os.O_RDWR | os.O_DIRECT | open_flags)
    with os.fdopen(fd, "wb", buffering=0):
        append_bytes(origin / "log", other_bytes)
        assert pwritev2(fd, data, 0, write_flags) == len(data)
    is_equal = (origin / "log").read_bytes() == other_bytes + data
    assert is_equal


def test_a_failed_direct_append_truncates_no_bytes_of_another_writer(mount, slow_origin, origin):
    (origin / "log").write_bytes(b"1;")
    slow = slow_origin(origin)
    fd = os.open(mount(slow, "--read-write") / "log", os.O_RDWR | os.O_DIRECT | os.O_APPEND)
    with os.fdopen(fd, "wb", buffering=0):
        append_bytes(slow.path / "log", b"OTHER;")
        slow.panel.write_errno = errno.ENOSPC
        assert pwritev2(fd, b"NEW", 0, 0) == -errno.ENOSPC
        assert (origin / "log").read_bytes() == b"1;OTHER;"
        os.ftruncate(fd, 1)
    assert (origin / "log").read_bytes() == b"1"


def write_with_aio(fd, data, offset, flags):
    """Returns the byte count or the negative errno of one io_submit() request."""
    if os.uname().machine != "x86_64":
        pytest.skip("needs the system call numbers of x86-64")
    io_setup, io_destroy, io_getevents, io_submit = range(206, 210)
    syscall, context = ctypes.CDLL(None).syscall, ctypes.c_ulong()
    if syscall(io_setup, 1, ctypes.byref(context)):
        pytest.skip("needs Linux AIO")
    buffer, one = ctypes.create_string_buffer(data), ctypes.c_long(1)
    fields = (flags, 1, fd, ctypes.addressof(buffer), len(data), offset)
    request = ctypes.create_string_buffer(struct.pack("12xiH2xIQQq16x", *fields))
    event = (ctypes.c_int64 * 4)()
    requests = ctypes.c_void_p(ctypes.addressof(request))
    assert syscall(io_submit, context, one, ctypes.byref(requests)) == 1
    assert syscall(io_getevents, context, one, one, event, None) == 1
    syscall(io_destroy, context)
    return event[2]


@either_access_mode
def test_an_asynchronous_write_overwrites_no_unseen_bytes(mount, origin, access_mode):
    """The flags of such a write are not in the arguments of a system call."""
    (origin / "log").write_bytes(b"1;")
    fd = os.open(mount(origin) / "log", access_mode)
    with os.fdopen(fd, "wb", buffering=0):
        assert write_with_aio(fd, b"2;", 0, RWF_APPEND) == 2
        append_bytes(origin / "log", b"OTHER;")
        assert write_with_aio(fd, b"NEW", 0, RWF_APPEND) == -errno.ESTALE
        assert write_with_aio(fd, bytes(4 * MIB), 0, RWF_APPEND) == -errno.ESTALE
        assert os.fstat(fd).st_size == len(b"1;2;OTHER;")
        assert write_with_aio(fd, b"NEW", 0, RWF_APPEND) == 3
        assert write_with_aio(fd, b"3;", 2, 0) == 2
        fcntl.fcntl(fd, fcntl.F_SETFL, os.O_APPEND)
        append_bytes(origin / "log", b"OTHER;")
        assert write_with_aio(fd, b"END", 0, 0) == 3
        assert (origin / "log").read_bytes() == b"1;3;OTHER;NEWOTHER;END"

        result = write_with_aio(fd, b"0", 0, RWF_NOAPPEND)
        if result == -errno.EOPNOTSUPP:
            pytest.skip("RWF_NOAPPEND needs Linux 6.9")
    assert (origin / "log").read_bytes() == b"0;3;OTHER;NEWOTHER;END"
