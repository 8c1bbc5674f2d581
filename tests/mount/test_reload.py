"""`hfcache reload`: new settings and a new program, or else the old ones still serving."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import pytest
from harness import MIB, NOBODY, hfcache, wait_until
from harness.port import Port
from store_files import StoreFile
from upheaval import Load, reload, replace_worker

SIZES = "l1-size = 8M\nl2-size = 32M\n"


@pytest.fixture
def file(origin):
    return StoreFile(origin, "a.hfile", "4M")


@pytest.fixture
def config(workdir):
    path = workdir / "config"
    path.write_text(SIZES)
    return path


@pytest.fixture
def mounted(mount, origin, config, file):
    """A warm mount, whose sizes come from `config`."""
    made = mount(origin, "--direct-io", f"--config={config}", small=False)
    file.read(made)
    return made


@pytest.fixture
def installed(workdir):
    """A copy of the program, laid out as in a build directory."""
    path = workdir / "installed/tools/hfcache"
    path.parent.mkdir(parents=True)
    return Path(shutil.copy(harness.hfcache_path(), path))


@pytest.fixture
def from_installed(mount, origin, installed, monkeypatch, file):
    with monkeypatch.context() as patch:
        patch.setenv("HFCACHE_BUILD", str(installed.parents[1]))
        made = mount(origin, "--direct-io")
    file.read(made)
    return made


def install(source, target):
    os.rename(shutil.copy(source, target.with_name("new")), target)


def refusal(mounted, **options):
    done = hfcache("reload", mounted, check=False, **options)
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("settings", "l2_size"),
    [
        ("l1-size = 16M\nl2-size = 128M\n", 128),
        ("l1-size = 4M\nl2-size = 16M\n", 16),
        (SIZES + "single-share = 0.5\nmulti-share = 0.3\n", 32),
    ],
    ids=["larger", "smaller", "shares"],
)
def test_sizes_and_shares_change_without_going_cold(mounted, config, file, settings, l2_size):
    config.write_text(settings)
    assert f"L2 {l2_size}" in hfcache("reload", mounted).stdout
    assert 0.9 * l2_size * MIB < mounted.stats()["l2CacheMaxSize"] <= l2_size * MIB
    assert file.misses(mounted) == 0


def test_the_engine_changes_under_readers(mounted, config, cleanup, workdir):
    load = Load(cleanup, mounted, "read", "reopen", preload=True)
    for engine in (f"file:{workdir}/l2", f"mmap:{workdir}/mapped", "offheap"):
        config.write_text(f"{SIZES}l2-engine = {engine}\n")
        reload(mounted)
        load.await_progress(200)
        assert mounted.stats()["l2Engine"].startswith(engine.split(":")[0])
    load.finish()


@pytest.mark.parametrize(
    ("line", "mention"),
    [
        ("l2-sise = 1G", "l2-size"),
        ("l2-size = 900T", "l2-size"),
        ("allow-other", "allow-other cannot change"),
        ("trusted-group = daemon", "trusted-group cannot change"),
        ("l2-engine = file:mount-0/mnt/l2", "under the mount point"),
    ],
)
def test_wrong_settings_leave_the_same_worker_serving(mounted, config, file, line, mention):
    worker = mounted.worker_pid
    config.write_text(f"{SIZES}{line}\n")
    assert mention in refusal(mounted)
    assert mounted.worker_pid == worker
    assert file.misses(mounted) == 0


def test_a_worker_that_cannot_start_gives_way_to_the_old_settings(mounted, config, cleanup, file):
    load = Load(cleanup, mounted, "read", "append")
    config.write_text(f"{SIZES}l2-engine = file:{config}\n")
    assert str(config) in refusal(mounted)
    load.await_progress()
    load.finish()
    stats = mounted.stats()
    assert (stats["l2Engine"], stats["reloadCount"]) == ("offheap", 0)
    assert file.misses(mounted) == 0


def test_a_restart_keeps_the_settings_of_the_last_reload(mounted, config):
    config.write_text("l1-size = 8M\nl2-size = 64M\n")
    reload(mounted)
    size = mounted.stats()["l2CacheMaxSize"]
    config.write_text("half-written")
    replace_worker(mounted)
    assert mounted.stats()["l2CacheMaxSize"] == size > 32 * MIB


def test_relative_paths_start_where_the_mount_was_made(mount, origin, config, monkeypatch):
    with monkeypatch.context() as patch:
        patch.chdir(config.parent)
        mounted = mount(origin, "--config=config", small=False)
    config.write_text("l1-size = 8M\nl2-size = 20M\n")
    reload(mounted)
    assert mounted.stats()["l2CacheMaxSize"] <= 20 * MIB


def test_the_config_file_may_lie_on_the_mount(mount, origin):
    (origin / "config").write_text(SIZES)
    mounted = mount(origin, f"--config={origin}/config", path=origin, small=False)
    (mounted / "config").write_text("l1-size = 8M\nl2-size = 20M\n")
    reload(mounted)
    assert mounted.stats()["l2CacheMaxSize"] <= 20 * MIB


def test_sighup_reloads_and_opens_the_log_again(mounted):
    mounted.log_file.rename(mounted.home / "rotated")
    os.kill(mounted.pid, signal.SIGHUP)
    wait_until(lambda: "reloaded" in mounted.log(), "the new log")
    assert mounted.stats()["reloadCount"] == 1


def test_the_http_port_opens_and_closes(mounted, config):
    port = Port()
    config.write_text(f"{SIZES}http = {port.address[1]}\n")
    reload(mounted)
    replace_worker(mounted)
    assert port.json("/jmx")["beans"][0]["workerPid"] == mounted.worker_pid
    config.write_text(SIZES)
    reload(mounted)
    with pytest.raises(OSError):
        port.json("/jmx")


def test_reloads_at_the_same_time_are_all_answered(mounted):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(reload, [mounted] * 6))
    assert 1 <= mounted.stats()["reloadCount"] <= 6


def test_only_root_and_the_daemons_user_may_reload(root, mount, origin):
    mounted = mount(origin, "--allow-other", "--trusted-group=nogroup")
    assert "only root" in refusal(mounted, user=NOBODY)
    assert mounted.stats()["reloadCount"] == 0


def test_an_upgrade_takes_effect_at_reload_and_not_before(from_installed, installed, cleanup, file):
    def running():
        return os.stat(f"/proc/{from_installed.worker_pid}/exe").st_ino

    load = Load(cleanup, from_installed, "read", "append")
    old = running()
    install(harness.hfcache_path(), installed)
    replace_worker(from_installed)
    assert running() == old != installed.stat().st_ino
    reload(from_installed)
    assert running() == installed.stat().st_ino
    replace_worker(from_installed)
    assert running() == installed.stat().st_ino
    load.finish()
    assert file.misses(from_installed) == 0


@pytest.mark.parametrize("broken", ["/bin/false", "/bin/true", "/etc/passwd", None])
def test_a_broken_upgrade_changes_nothing(from_installed, installed, file, broken):
    worker = from_installed.worker_pid
    installed.unlink()
    if broken:
        install(broken, installed)
    assert "install it again" in refusal(from_installed)
    assert from_installed.worker_pid == worker
    replace_worker(from_installed)
    assert file.misses(from_installed) == 0
