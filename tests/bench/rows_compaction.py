"""The cache through flushes, compactions, a split and a restart of real HBase regions.

RegionWorkload.java runs the regions.
"""

import contextlib
import functools
import operator
import shutil
import statistics
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness
import java
from frame import Bench, rows
from harness import MIB, ServedDaemon
from hdfs_cluster import HdfsCluster
from table import BUCKET_CACHE, ORIGIN, PLUGIN, Column, Row, at_least, at_most, pick
from timeline_chart import Series, draw_timeline

type Settings = dict[str, object]
type GetSummaries = Mapping[str, Mapping[str, float]]  # the result of runGets, by table

ORIGIN_DELAY_MICROSECONDS = 1000
L1_SIZE = 4 * MIB
CACHE_COMPACTED_BLOCKS = "hbase.rs.cachecompactedblocksonwrite"
INDEX_ONLY: Settings = {"hbase.block.data.cacheonread": False}
# The prefixes of the daemon's counters that are printed for each compaction.
LOGGED_COUNTERS = ("compaction", "dead", "clientDropped")

METHOD = (
    "Real regions without a server, over an origin that delays each read by 1 ms. Eight threads "
    "draw runs of 200 JSON rows by Zipf 0.99. Both caches have the same RAM, and index and bloom "
    "blocks are in the JVM's heap for both. hfcache has its default settings. BucketCache is "
    "off-heap and tuned: fitted buckets, `cachecompressed`, `cachecompactedblocksonwrite`, and "
    "eviction factors of 0.98, 0.95 and 0.02. "
)
BYTES_NOTE = METHOD + (
    "A second table of an eighth of the size takes a third of the Gets. Each phase counts the "
    "first 10,000 Gets on the main table. The major compaction follows an update of 1% of the "
    "rows; the minor one merges three flushes of skewed updates. A restart reopens the regions "
    "and HBase's cache in the same JVM. Warming is what threads other than the Gets' and the "
    "compaction's read from the origin."
)
TIMELINE_NOTE = METHOD + (
    "The plain table takes 4,000 Gets and 1,000 Puts a second, with a flush every 1.5 s and a "
    "compaction every 6 s. A window is 2,000 Gets, and a hit is a Get with no origin read. "
    "compaction.svg has the windows."
)
TIME_NOTE = (
    "A real region with plain 16 KiB blocks, on HDFS on loopback, with and without the plug-in. "
    "The cache is full, and Gets precede each flush. The limit is a region server's default for "
    "compactions. The daemon shares the machine's CPUs."
)


@dataclass(frozen=True)
class TableFormat:
    name: str
    attributes: Mapping[str, object]
    row_count: int  # of the main table
    cache_size: int
    warm_up_get_count: int
    max_ratio_to_peer: float  # of origin bytes


PLAIN = TableFormat("Plain", {"BLOCKSIZE": 16384}, 560_000, 64 * MIB, 120_000, 0.5)
SNAPPY = TableFormat(
    "SNAPPY",
    {"BLOCKSIZE": 65536, "COMPRESSION": "SNAPPY", "DATA_BLOCK_ENCODING": "FAST_DIFF"},
    960_000,
    48 * MIB,
    40_000,
    0.6,
)


@dataclass(frozen=True)
class Phase:
    """The Gets just before and just after one event. A restart has no output."""

    before: GetSummaries
    after: GetSummaries
    warming_bytes: int = 0
    output_bytes: int = 0


class Workload(java.Program):
    """A JVM with both tables of `table_format` under the URL `root`."""

    def __init__(
        self, bench: Bench, table_format: TableFormat, root: str, settings: Settings, is_timed: bool
    ) -> None:
        self.row_count = table_format.row_count // bench.scaled(quick=4, full=1)
        self.daemon: ServedDaemon | None = None
        arguments = (root, self.row_count, self.row_count // 8)
        super().__init__(
            bench.directory(), "RegionWorkload", *arguments, heap="768m", timed=is_timed
        )
        wrapped_class = "DelayedFileSystem"
        defaults = {"fs.delayed.impl": wrapped_class, "hfcache.fs.delayed.impl": wrapped_class}
        try:
            self.call("configure", defaults | settings, table_format.attributes)
        except BaseException:
            self.close()
            raise


def get_cache_size(bench: Bench, table_format: TableFormat) -> int:
    return table_format.cache_size // bench.scaled(quick=2, full=1)


def create_daemon(bench: Bench, cache_size: int) -> ServedDaemon:
    sizes = (f"--l1-size={L1_SIZE}", f"--l2-size={cache_size - L1_SIZE}")
    return ServedDaemon(bench.directory(), *sizes)


def write_tables(bench: Bench, table_format: TableFormat) -> Path:
    """Returns a root directory in which each table has one store file."""
    root = bench.directory()
    with Workload(bench, table_format, f"delayed://{root}", {}, is_timed=False) as workload:
        workload.call("writeInitialFiles")
    return root


def list_store_files(root: Path) -> list[Path]:
    return list(root.glob("data/default/*/*/f/*"))


def tune_bucket_cache(cache_size: int, root: Path) -> Settings:
    """The last bucket size is for the blocks of flushed files, which compress less."""
    sizes = [block.size for path in list_store_files(root) for block in harness.data_blocks(path)]
    fitted_sizes = (statistics.median_high(sizes), max(sizes), max(sizes) * 9 // 8)
    serialization_overhead, alignment = 64, 256
    bucket_sizes = {
        -(-(size + serialization_overhead) // alignment) * alignment for size in fitted_sizes
    }
    return {
        "hbase.bucketcache.ioengine": "offheap",
        "hbase.bucketcache.size": cache_size // MIB,
        "hbase.bucketcache.bucket.sizes": ",".join(map(str, sorted(bucket_sizes))),
        "hbase.block.data.cachecompressed": True,
        CACHE_COMPACTED_BLOCKS: True,
        "hbase.bucketcache.acceptfactor": 0.98,
        "hbase.bucketcache.minfactor": 0.95,
        "hbase.bucketcache.extrafreefactor": 0.02,
    }


@contextlib.contextmanager
def open_warm_workload(
    bench: Bench,
    table_format: TableFormat,
    template: Path,
    column: Column,
    overrides: Settings,
    is_timed: bool,
) -> Iterator[Workload]:
    """Opens a copy of the root directory `template`, and fills the cache of `column` with Gets."""
    root, cache_size = bench.directory() / "hbase", get_cache_size(bench, table_format)
    shutil.copytree(template, root)
    url, daemon = f"delayed://{root}", None
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, root)
        if column == PLUGIN:
            daemon = stack.enter_context(create_daemon(bench, cache_size))
            settings = INDEX_ONLY | java.plugin_settings(url, daemon)
        else:
            settings = tune_bucket_cache(cache_size, template)
        workload = stack.enter_context(
            Workload(bench, table_format, url, settings | overrides, is_timed)
        )
        workload.daemon = daemon
        workload.call("setOriginDelay", ORIGIN_DELAY_MICROSECONDS)
        workload.call("openTables")
        workload.call("runGets", table_format.warm_up_get_count // bench.scaled(quick=10, full=1))
        yield workload


# Origin bytes


def measure_compaction(
    workload: Workload, before: GetSummaries, is_major: bool, get_count: int
) -> Phase:
    with contextlib.ExitStack() as stack:
        counted = stack.enter_context(workload.daemon.counting()) if workload.daemon else {}
        initial_bytes = workload.call("getOriginBytes")
        compaction = workload.call("compact", is_major)
        after = workload.call("runGets", get_count)
        total_bytes = workload.call("getOriginBytes") - initial_bytes
    if logged := {name: counted[name] for name in counted if name.startswith(LOGGED_COUNTERS)}:
        print(f"  a compaction wrote {compaction['outputBytes']} bytes: {logged}", file=sys.stderr)
    get_bytes = sum(summary["originBytes"] for summary in after.values())
    warming_bytes = total_bytes - get_bytes - compaction["originBytes"]
    return Phase(before, after, warming_bytes, compaction["outputBytes"])


def measure_phases(bench: Bench, workload: Workload) -> dict[str, Phase]:
    get_count = bench.scaled(quick=1000, full=10_000)
    phases = {}

    def measure_steady_state() -> Any:
        workload.call("runGets", get_count)
        return workload.call("runGets", 2 * get_count)

    before = measure_steady_state()
    workload.call("putRows", workload.row_count // 100, False)
    workload.call("flush")
    phases["a major compaction"] = measure_compaction(workload, before, True, get_count)

    for _ in range(3):
        workload.call("putRows", workload.row_count // 20, True)
        workload.call("flush")
        workload.call("runGets", get_count // 2)
    before = measure_steady_state()
    phases["a minor compaction"] = measure_compaction(workload, before, False, get_count)

    before = workload.call("runGets", 2 * get_count)
    workload.call("split")
    phases["a split's compactions"] = measure_compaction(workload, before, True, get_count)

    before = measure_steady_state()
    workload.call("closeTables")
    workload.call("openTables")
    phases["a restart"] = Phase(before, workload.call("runGets", get_count))
    return phases


def compute_bytes_per_get(summaries: GetSummaries) -> float:
    return summaries["main"]["originBytes"] / summaries["main"]["count"]


def compute_other_hit_ratio_loss(compactions: list[Phase]) -> float:
    """In percentage points. One compaction alone has too few Gets to resolve a point."""
    return 100 * statistics.mean(
        phase.before["other"]["hitRatio"] - phase.after["other"]["hitRatio"]
        for phase in compactions
    )


def measure_origin_bytes(bench: Bench, table_format: TableFormat) -> Iterator[Row]:
    template = write_tables(bench, table_format)
    results: dict[Column, dict[str, Phase]] = {}
    for column in (BUCKET_CACHE, PLUGIN):
        with open_warm_workload(
            bench, table_format, template, column, {}, is_timed=False
        ) as workload:
            results[column] = measure_phases(bench, workload)

    create_row = functools.partial(Row, lower_is_better=True, note=BYTES_NOTE)
    name, peer_target = (
        table_format.name,
        at_most(PLUGIN, table_format.max_ratio_to_peer, BUCKET_CACHE),
    )
    data_size = sum(path.stat().st_size for path in list_store_files(template))
    sizes = f"{data_size // MIB} MiB over a cache of {get_cache_size(bench, table_format) // MIB}"
    first_phases = {column: [next(iter(phases.values()))] for column, phases in results.items()}
    samples = pick(first_phases, lambda phase: compute_bytes_per_get(phase.before))
    yield create_row(f"{name}, {sizes}: steady state", "origin B/Get", samples, [peer_target])

    for event in results[PLUGIN]:
        event_phases = {column: [phases[event]] for column, phases in results.items()}
        samples = pick(event_phases, lambda phase: compute_bytes_per_get(phase.after))
        yield create_row(f"{name}: after {event}", "origin B/Get", samples, [peer_target])
        samples = pick(
            event_phases,
            lambda phase: (
                compute_bytes_per_get(phase.after) / max(compute_bytes_per_get(phase.before), 1)
            ),
        )
        title = f"{name}: after {event}, against just before"
        yield create_row(title, "ratio", samples, [at_most(PLUGIN, 1.25)])

    compactions = {
        column: [[phase for phase in phases.values() if phase.output_bytes]]
        for column, phases in results.items()
    }
    samples = pick(
        compactions,
        lambda phases: max(100 * phase.warming_bytes / phase.output_bytes for phase in phases),
    )
    yield create_row(f"{name}: fetched for warming", "% of output", samples, [at_most(PLUGIN, 5)])
    samples = pick(
        compactions,
        lambda phases: 100 * statistics.mean(phase.after["other"]["hitRatio"] for phase in phases),
    )
    yield Row(f"{name}: other table's hit ratio after a compaction", "%", samples, note=BYTES_NOTE)
    samples = {PLUGIN: [compute_other_hit_ratio_loss(compactions[PLUGIN][0])]}
    title = f"{name}: other table's loss of hit ratio in a compaction"
    yield create_row(title, "points", samples, [at_most(PLUGIN, 1)])


@rows("compaction bytes plain")
def measure_plain_bytes(bench: Bench) -> Iterator[Row]:
    return measure_origin_bytes(bench, PLAIN)


@rows("compaction bytes snappy")
def measure_snappy_bytes(bench: Bench) -> Iterator[Row]:
    return measure_origin_bytes(bench, SNAPPY)


# Duration


def time_flush_and_compaction(workload: Workload) -> tuple[float, float]:
    workload.call("runGets", workload.row_count // 100)
    workload.call("putRows", workload.row_count, False)
    workload.call("collectGarbage")
    flush_seconds = workload.call("flush")
    workload.call("collectGarbage")
    return flush_seconds, workload.call("compact", True)["seconds"]


@rows("compaction time")
def measure_write_time(bench: Bench) -> Iterator[Row]:
    table_format = TableFormat(PLAIN.name, PLAIN.attributes, 320_000, 32 * MIB, 15_000, 0)
    hdfs = bench.keep(HdfsCluster(bench.directory(), timed=True))
    daemon = bench.keep(create_daemon(bench, table_format.cache_size))
    workloads = {}
    for column in (ORIGIN, PLUGIN):
        root = f"{hdfs.url}/{column.name}"
        settings = INDEX_ONLY | hdfs.get_client_settings()
        # After the last block, close() otherwise sleeps for 400 ms if a DataNode has not reported.
        settings["dfs.client.block.write.locateFollowingBlock.initial.delay.ms"] = 5
        settings["dfs.client.block.write.locateFollowingBlock.retries"] = 12
        if column == PLUGIN:
            settings |= java.plugin_settings(root, daemon)
        workload = workloads[column] = bench.keep(
            Workload(bench, table_format, root, settings, is_timed=True)
        )
        workload.call("writeInitialFiles")
        workload.call("openTables")
        workload.call("runGets", table_format.warm_up_get_count // bench.scaled(quick=10, full=1))

    def time_rounds(round_count: int) -> dict[Column, list[tuple[float, float]]]:
        repeats = bench.scaled(quick=1, full=round_count)
        return bench.interleave(workloads, time_flush_and_compaction, repeats)

    time_rounds(3)
    unlimited = time_rounds(9)
    for workload in workloads.values():
        workload.call("limitCompactionThroughput")
    limited = time_rounds(7)
    every_round = {column: unlimited[column] + limited[column] for column in workloads}

    rows_text = f"{workloads[PLUGIN].row_count:,} rows"
    for title, results, index in (
        (f"Flush of {rows_text}", every_round, 0),
        (f"Major compaction of {rows_text}, limited to 50 MiB/s", limited, 1),
        (f"Major compaction of {rows_text}, unlimited", unlimited, 1),
    ):
        samples, targets = (
            pick(results, operator.itemgetter(index)),
            [at_most(PLUGIN, 1.05, ORIGIN)],
        )
        yield Row(title, "s", samples, targets, lower_is_better=True, note=TIME_NOTE)


# Timeline


@rows("compaction timeline")
def measure_timeline(bench: Bench) -> Iterator[Row]:
    period_count, gets_per_second = 6, 4000
    period_length, window_length = bench.scaled(quick=(4000, 500), full=(24_000, 2000))
    template = write_tables(bench, PLAIN)
    variants: dict[str, tuple[Column, Settings]] = {
        "hfcache": (PLUGIN, {}),
        "BucketCache with cachecompactedblocksonwrite": (BUCKET_CACHE, {}),
        "BucketCache without it": (BUCKET_CACHE, {CACHE_COMPACTED_BLOCKS: False}),
    }
    series = []
    for label, (column, overrides) in variants.items():
        with open_warm_workload(
            bench, PLAIN, template, column, overrides, is_timed=True
        ) as workload:
            arguments = (period_count, period_length, window_length, gets_per_second)
            timeline = workload.call("runTimeline", *arguments)
        windows = timeline["windows"]
        hit_percentages = [100 * window["hitRatio"] for window in windows]
        series.append(Series(label, hit_percentages, [window["p99Millis"] for window in windows]))

    compactions = [
        (start / gets_per_second, "minor compaction" if index % 2 else "major compaction")
        for index, start in enumerate(timeline["compactionStarts"])
    ]
    chart = draw_timeline(series, period_count * period_length / gets_per_second, compactions)
    (bench.output_directory / "compaction.svg").write_text(chart, encoding="utf-8")

    for peer, suffix in zip(series[1:], ("", ", peer without cache-on-write"), strict=True):
        pair = {PLUGIN: [series[0]], BUCKET_CACHE: [peer]}
        title, targets = (
            f"Six compactions under writes{suffix}",
            [at_least(PLUGIN, 1, BUCKET_CACHE)],
        )
        samples = pick(pair, lambda each: statistics.mean(each.hit_percentages))
        yield Row(f"{title}: hit ratio", "%", samples, targets, note=TIMELINE_NOTE)
        samples = pick(pair, lambda each: min(each.hit_percentages))
        yield Row(f"{title}: worst window", "%", samples, targets, note=TIMELINE_NOTE)
        samples = pick(pair, lambda each: statistics.median(each.p99_milliseconds))
        yield Row(f"{title}: median p99", "ms", samples, lower_is_better=True, note=TIMELINE_NOTE)
