"""A Kerberized pair of NameNodes, whose DataNodes take block tokens on plain connections."""

import json
import os
import re

import pytest
from harness import MIB, Reader, wait_until
from hdfs_cluster import HdfsCluster
from hdfs_reading import read_at_random, refusal


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory):
    with HdfsCluster(tmp_path_factory.mktemp("hdfs"), "kerberos", "ha") as cluster:
        yield cluster


@pytest.mark.parametrize("direct", [True, False], ids=["direct", "open"])
def test_one_token_serves_every_read(hdfs, top, mount_top, noise, direct):
    hdfs.put(noise, f"{top}/file", block_size=MIB)
    hdfs.call("own", f"{top}/file", "reader", "readers", 0o400)
    mnt = mount_top(f"--hdfs-direct-reads={direct}")
    with Reader(mnt / "file", noise) as reader:
        read_at_random(reader, 10)
        reader.scan()
    stats = mnt.stats()
    assert (stats["hdfsOpenReadCount"] == 0) == direct
    assert stats["hdfsDelegationTokenCount"] == 1


def test_the_mount_has_only_the_rights_of_its_principal(hdfs, top, mount_top):
    hdfs.put(b"secret", f"{top}/file")
    hdfs.call("own", f"{top}/file", "hdfs", "hdfs", 0o600)
    with pytest.raises(PermissionError):
        (mount_top("--hdfs-user=hdfs") / "file").read_bytes()


def test_a_lost_token_is_replaced_and_none_is_shown(hdfs, top, mount_top, noise):
    hdfs.put(noise, f"{top}/file")
    mnt = mount_top("--no-hdfs-direct-reads", "--log-level=debug")
    with Reader(mnt / "file", noise) as reader:
        read_at_random(reader, 3)
        with mnt.counting() as growth:
            assert hdfs.call("forgetTokens") > 0
            read_at_random(reader, 3)
    assert growth["hdfsDelegationTokenCount"] >= 1
    # A token's text is over a hundred characters of base64.
    assert not re.search(r"delegation=|[\w-]{80}", mnt.log() + json.dumps(mnt.stats()))


def test_a_token_outlasts_a_failover(hdfs, top, mount_top):
    mnt = mount_top("--attr-timeout=0")
    assert os.listdir(mnt) == []
    hdfs.call("failOver", False)
    hdfs.put(b"new", f"{top}/new")
    wait_until(lambda: os.listdir(mnt))
    assert (mnt / "new").read_bytes() == b"new"


def test_mounting_without_credentials_says_what_to_do(mount_top, workdir):
    nothing = {"KRB5_CLIENT_KTNAME": f"{workdir}/none", "KRB5CCNAME": f"FILE:{workdir}/none"}
    assert "run kinit" in refusal(mount_top(env=nothing, start=False))
