"""A cluster with all its locks on: TLS only, Kerberos, and DataNodes that demand SASL."""

import pytest
from harness import MIB, Reader
from hdfs_cluster import HdfsCluster, make_certificate
from hdfs_reading import read_at_random, refusal


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory):
    modes = "tls", "kerberos", "dfs.data.transfer.protection=privacy"
    with HdfsCluster(tmp_path_factory.mktemp("hdfs"), *modes) as cluster:
        yield cluster


@pytest.fixture
def read_path(hdfs, top, mount_top, noise):
    """Mounts, reads a file, and says which way that went."""
    hdfs.put(noise, f"{top}/file", block_size=MIB)

    def read(*options, **settings):
        mnt = mount_top(f"--hdfs-ca-file={hdfs.ca_file}", *options, **settings)
        with Reader(mnt / "file", noise) as reader:
            read_at_random(reader, 5)
            reader.scan()
        return mnt.stats()["readPath"]

    return read


def test_reads_stay_within_tls(hdfs, read_path):
    for server in (hdfs.url, f"swebhdfs://{hdfs.web_addresses[0]}"):
        assert read_path(server=server) == "WebHDFS OPEN: direct reads would bypass TLS"


def test_sasl_is_found_out_by_trying(read_path):
    assert "as if for SASL" in read_path("--hdfs-cleartext-reads")


def test_sasl_is_known_from_the_settings(hdfs, read_path, workdir):
    (workdir / "hdfs-site.xml").write_text(
        "<configuration><property><name>dfs.data.transfer.protection</name>"
        "<value>privacy</value></property></configuration>"
    )
    server = f"swebhdfs://{hdfs.web_addresses[0]}"
    assert "demand SASL" in read_path(f"--hadoop-conf-dir={workdir}", server=server)


def test_a_certificate_must_be_trusted_and_name_its_host(hdfs, mount_top, workdir):
    other_name = f"swebhdfs://other.{hdfs.web_addresses[0]}"  # libcurl keeps *.localhost local
    for options, server in (
        ([], ""),
        ([f"--hdfs-ca-file={make_certificate(workdir)}"], ""),
        ([f"--hdfs-ca-file={workdir}/missing"], ""),
        ([f"--hdfs-ca-file={hdfs.ca_file}"], other_name),
    ):
        assert "--hdfs-ca-file" in refusal(mount_top(*options, server=server, start=False))
