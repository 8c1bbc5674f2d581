"""Settings on their way to a live mount, and its log. tests/unit/config holds each key's cases."""

import re

import harness
from harness import MIB, Reader

SITE = """\ufeff<?xml version="1.0"?>
<!-- The region server's own. -->
<configuration>
  <property><name> hbase.bucketcache.ioengine </name><value> file:{cache} </value></property>
  <property><name>hbase.bucketcache.size</name><value> 96 </value></property>
  <property><name>hbase.block.data.cacheonread</name><value>FALSE</value></property>
  <property><name>hfile.block.cache.size</name><value>0.4</value></property>
  <property><name>hbase.rs.evictblocksonclos</name><value>true</value></property>
</configuration>
"""


def test_an_hbase_site_sets_up_the_mount_and_its_cache_file_is_left_alone(mount, origin, workdir):
    theirs, site = workdir / "bucketcache", workdir / "hbase-site.xml"
    theirs.write_bytes(b"HBase's own")
    site.write_text(SITE.format(cache=theirs), newline="\r\n")
    original = harness.sample(origin / "f", "1M")
    mounted = mount(origin, f"--hbase-site={site}", "--l1-size=8M", small=False, start=False)
    done = mounted.try_start()
    assert done.returncode == 0, done.stderr
    assert "hfile.block.cache.size is left aside" in done.stderr
    assert re.search(r"evictblocksonclos\b.*evictblocksonclose", done.stderr)

    with Reader(mounted / "f", original) as reader:
        reader.scan()
    stats = mounted.stats()
    assert 48 * MIB < stats["l2CacheMaxSize"] <= 96 * MIB
    assert (stats["l2Persistent"], stats["blockCacheDataBlockCount"]) == (1, 0)
    assert theirs.read_bytes() == b"HBase's own"


def test_a_budget_that_the_machine_cannot_hold_is_refused(mount, origin):
    refused = mount(origin, "--l2-size=60T", start=False)
    done = refused.try_start()
    assert done.returncode != 0 and "lower --l1-size or --l2-size" in done.stderr
    assert not harness.is_mounted(refused.path)


def test_the_log_has_the_settings_and_slow_reads_down_to_its_level(mount, origin):
    original = harness.sample(origin / "f", "256K")
    logs = {}
    for level in ("info", "warning", "error"):
        mounted = mount(origin, "--slow-read=1ns", "--l2-size=24M", f"--log-level={level}")
        with Reader(mounted / "f", original) as reader:
            reader.scan()
        assert mounted.stats()["slowReadCount"] > 0
        logs[level] = mounted.log()
    assert [level for level, log in logs.items() if "l2-size=24M" in log] == ["info"]
    assert [level for level, log in logs.items() if "slow read: " in log] == ["info", "warning"]


def test_a_mount_that_logs_to_syslog_lets_go_of_the_commands_output(origin, workdir):
    point = workdir / "mnt"
    point.mkdir()
    state = f"--state-dir={workdir / 'state'}"
    done = harness.hfcache("mount", origin, point, state, "--log-level=error", timeout=30)
    assert str(point) in done.stdout
    harness.hfcache("umount", point)


def test_a_slow_read_is_logged_though_its_file_is_closed_at_once(mount, origin):
    harness.sample(origin / "f", "256K")
    spoil_freed_memory = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    mounted = mount(origin, "--slow-read=1ns", "--direct-io", env=spoil_freed_memory)
    for _ in range(5000):
        with (mounted / "f").open("rb", buffering=0) as file:
            assert file.read(100)
    stats = mounted.stats()
    assert (stats["slowReadCount"], stats["workerRestartCount"]) == (5000, 0)
