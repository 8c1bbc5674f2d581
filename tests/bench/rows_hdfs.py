"""Misses on an HDFS mount, beside Hadoop's own client."""

from collections.abc import Iterator

import java
import peers
from frame import Bench, rows
from harness import MIB
from hdfs_cluster import HdfsCluster
from load import Data, Result, make_data
from table import DIRECT, MOUNT, ORIGIN, PRELOAD, Column, Row, at_least, pick

COLUMNS = (ORIGIN, MOUNT, DIRECT, PRELOAD)
NOTE = (
    "One thread, and one DataNode on loopback with its files in the page cache. The bare origin is "
    "Hadoop's Java client, warmed up, without short-circuit reads. Each measurement has a new "
    "mount, which has read only the file's index and bloom blocks."
)


class Site:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.hdfs = bench.keep(HdfsCluster(bench.directory(), timed=True))
        self.client = bench.keep(java.Program(bench.directory(), "HdfsReads", timed=True))

    def store(self, size: int, block_size: str) -> Data:
        data = make_data(self.bench, size, block_size=block_size)
        self.hdfs.put(data.files[0], f"/{data.files[0].name}")
        return data

    def read(self, data: Data, column: Column, count: int) -> Result:
        """Reads `count` blocks at random, each once; or with 0, scans the file."""
        if column == ORIGIN:
            url = f"{self.hdfs.url}/{data.files[0].name}"
            return Result(**self.client.call("read", url, data.plan, count), p50=0, p99=0)

        options = [f"--hadoop-conf-dir={self.hdfs.conf_dir}", f"--direct-io={column == DIRECT}"]
        with peers.hfcache(self.bench, self.hdfs.url, data.room, *options) as peer:
            data.read_metadata(peer)
            reader = peer.preloaded() if column == PRELOAD else peer
            pattern = "once" if count else "scan"
            return data.read(reader, pattern=pattern, limit=count, seconds=peers.TIMEOUT)

    def compare(self, data: Data, count: int) -> dict[Column, list[Result]]:
        for _ in range(self.bench.scaled(quick=1, full=6)):  # until both JVMs have compiled
            self.read(data, ORIGIN, count)
        columns = {column: column for column in COLUMNS}
        return self.bench.interleave(columns, lambda column: self.read(data, column, count))


@rows("hdfs misses")
def misses(bench: Bench) -> Iterator[Row]:
    site = Site(bench)
    for kib in (16, 64):
        data = site.store(bench.scaled(32, 512) * MIB, f"{kib}K")
        # A quarter of the blocks, so that few share a page with one that was read before.
        results = site.compare(data, min(data.size // (4 * kib << 10), 5000))
        samples = pick(results, lambda result: result.rate)
        title = f"Cold random reads from HDFS, {kib} KiB"
        yield Row(title, "reads/s", samples, [at_least(MOUNT, 1, ORIGIN)], note=NOTE)

    samples = pick(site.compare(data, 0), lambda result: result.mib_per_second)
    yield Row("Cold scan from HDFS", "MiB/s", samples, [at_least(MOUNT, 0.8, ORIGIN)], note=NOTE)
