"""Programs give the same results under the preload library as without it."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import harness
import preloaded
import pytest
from preloaded import STEADY

CHECKSUM_TYPE_AT = 24  # in a block's header


@pytest.fixture
def warmed(origin, mount):
    """A mount on which the file "a" is cached."""
    harness.sample(origin / "a", "512K", block_size="4K")
    mounted = mount(origin, STEADY)
    preloaded.warm(mounted / "a")
    return mounted


@pytest.mark.parametrize("seed", range(harness.scaled(3, 100)))
def test_random_calls_give_the_same_results(origin, warmed, workdir, seed):
    harness.sample(origin / "cold", "500K", block_size="16K", seed=2)
    harness.sample(origin / "other", "480K", block_size="1K", seed=3)
    (origin / "plain").write_bytes(os.urandom(400_000))
    outside = harness.sample(workdir / "outside", "450K", seed=4)
    files = [outside, *(warmed / name for name in ("a", "a", "cold", "other", "plain"))]
    command = [preloaded.program("preload_sequence"), seed, 6000, *files]

    with_library = preloaded.run(*command).stdout.splitlines()
    assert warmed.stats()["preloadReadCount"] > 200
    without = harness.run(*command).stdout.splitlines()
    for number, (got, expected) in enumerate(zip(with_library, without, strict=True)):
        assert got == expected, f"line {number}"


def test_threads_handlers_and_children_race_on_one_descriptor(origin, warmed):
    harness.sample(origin / "b", "256K", seed=2)
    rounds = harness.scaled(4000, 400_000)
    preloaded.run(preloaded.program("preload_races"), rounds, warmed / "a", warmed / "b")
    assert warmed.stats()["preloadReadCount"] > rounds


PYTHON = f"{sys.executable} -c 'import sys; sys.stdout.buffer.write(open(\"a\", \"rb\").read())'"


@pytest.mark.parametrize(
    ("script", "is_served"),
    [
        ("cat a", True),
        ("cat < a", True),
        ("dd if=a bs=777 status=none", True),
        ("tar -c a | tar -xO", True),
        (PYTHON, True),
        ("{ dd bs=1000 count=3 status=none; head -c 5000; cat; } < a", True),
        ('cp a "$0" && cat "$0"', False),
    ],
    ids=["cat", "inherited", "dd", "tar", "python", "shared-offset", "cp"],
)
def test_programs_copy_the_right_bytes(origin, warmed, workdir, script, is_served):
    command = ["sh", "-c", f"({script}) | sha256sum", workdir / "copy"]
    digest = preloaded.run(*command, cwd=warmed).stdout.split()[0]
    assert digest == hashlib.sha256((origin / "a").read_bytes()).hexdigest()
    assert warmed.stats()["preloadReadCount"] >= is_served


def test_sha256sum(origin, warmed):
    digest = preloaded.run("sha256sum", warmed / "a").stdout.split()[0]
    assert digest == hashlib.sha256((origin / "a").read_bytes()).hexdigest()


@pytest.mark.parametrize("engine", ["psync", "sync", "pvsync2"])
def test_fio_verifies_what_it_reads(origin, mount, engine):
    """fio can verify only what it wrote, so it writes inside a block that has no checksums."""
    with harness.sample(origin / "a", "1M", block_size="512K").open("r+b") as file:
        os.pwrite(file.fileno(), b"\0", CHECKSUM_TYPE_AT)
    job = [preloaded.need("fio"), "--name=check", "--offset=16k", "--bs=16k", "--size=384k"]
    job += ["--verify=crc32c", "--verify_state_save=0", f"--ioengine={engine}"]
    harness.run(*job, "--rw=write", "--overwrite=1", f"--filename={origin / 'a'}")

    mounted = mount(origin, STEADY)
    preloaded.warm(mounted / "a")
    preloaded.run(*job, "--readonly", "--rw=read", f"--filename={mounted / 'a'}")
    assert mounted.stats()["preloadReadCount"] == 384 // 16


def test_java_is_served_however_it_reads_and_spawns(origin, warmed, workdir):
    source = Path(__file__).with_name("PreloadReader.java")
    harness.run(preloaded.need("javac"), "-J-XX:TieredStopAtLevel=1", "-d", workdir, source)
    for spawning in ("POSIX_SPAWN", "VFORK"):
        with preloaded.talking_to(
            *(harness.hfcache_path(), "run", "--", "java", "-Xmx64m", "-cp", workdir),
            f"-Djdk.lang.Process.launchMechanism={spawning}",
            *("PreloadReader", warmed / "a", origin / "a"),
        ) as java:
            ways = ("FileChannel", "scattering", "FileInputStream", "RandomAccessFile", "reopening")
            for way in ways:
                with warmed.counting() as counted:
                    print(way, file=java.stdin)
                    assert java.stdout.readline() == "right\n", way
                assert counted["preloadReadCount"] >= 195, way


def test_the_library_links_only_libc_and_exports_only_its_names():
    def names(*command):
        lines = harness.run(*command).stdout.splitlines()
        return {line.split()[-1].partition("@")[0] for line in lines}

    headers = harness.run(preloaded.need("objdump"), "-p", preloaded.library()).stdout
    needed = {line.split()[1] for line in headers.splitlines() if "NEEDED" in line}
    assert {name for name in needed if not name.startswith("ld-")} == {"libc.so.6"}
    assert not [n for n in names("nm", "-D", preloaded.library()) if n.startswith("hfc_")]
    forbidden = {"abort", "__assert_fail", "malloc", "sigaction", "pthread_create"}
    assert not forbidden & names("nm", "-Du", preloaded.library())


def test_loading_the_library_makes_no_system_call_of_its_own(workdir):
    def calls(library):
        strace = [preloaded.need("strace"), "-E", f"LD_PRELOAD={library}"]
        return {line.partition("(")[0] for line in harness.run(*strace, "true").stderr.splitlines()}

    assert calls(preloaded.library()) == calls("libm.so.6")


def test_run_keeps_what_is_preloaded_already_and_adds_itself_once():
    twice = [harness.hfcache_path(), "run", "printenv", "LD_PRELOAD"]
    listed = preloaded.run("env", "LD_PRELOAD=libm.so.6", *twice[:2], *twice).stdout
    assert listed == f"libm.so.6:{preloaded.library()}\n"


def test_run_finds_the_library_of_a_tree_that_was_moved(workdir):
    tree = workdir / "with a space"
    for path in (harness.hfcache_path(), preloaded.library()):
        target = tree / path.relative_to(harness.build_directory())
        target.parent.mkdir(parents=True)
        shutil.copy(path, target)
    done = harness.run(tree / "tools/hfcache", "run", "cat", "/proc/self/maps")
    assert f"{tree}/fuse/preload/" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "sh", "-c", "exit 7"], 7, ""),
        (["--", "no such program"], 127, "cannot run no such program"),
        (["--", "/"], 126, "cannot run /"),
        (["--no-cache-blocks", "--"], 2, "usage"),
        (["--cache", "true"], 2, "usage"),
    ],
)
def test_run_ends_as_a_shell_would(arguments, status, message):
    done = harness.hfcache("run", *arguments, check=False)
    assert done.returncode == status
    assert message in done.stderr
