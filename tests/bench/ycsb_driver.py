"""The command line of the YCSB benchmark. Each case's result is saved as soon as it is measured."""

import argparse
import contextlib
import itertools
import json
import os
import signal
import sys
import tempfile
import time
import traceback
import unittest
from collections.abc import Sequence
from pathlib import Path

import driver
import harness
import java
import ycsb_report
from harness.programs import CHECKOUT
from ycsb_cases import CASES, QUICK_PATTERN, Case, Group, Origin, Side
from ycsb_measurement import Durations, Runner
from ycsb_servers import Testbed
from ycsb_tables import get_store_file

DEFAULT_DURATIONS = Durations(6, 1, warm_up_factor=1, jit_timeout=5)
LONG_DURATIONS = Durations(6, 5, warm_up_factor=4, jit_timeout=15)
# Origin reads need a warm cache, but no compiled code.
COUNTING_DURATIONS = Durations(2, 4, warm_up_factor=0.5, jit_timeout=0, restart_seconds=5)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tests/bench/ycsb",
        description="Runs YCSB on a region server, with hfcache and with a tuned BucketCache.",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--only", type=driver.parse_pattern, metavar="PATTERN", help="cases whose names match")
    add("--quick", action="store_true", help="8 of the 32 covered cases")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--long", action="store_true", help="measure each side for 30 s instead of 6 s")
    add("--counts", action="store_true", help="short warm-ups: only the origin reads are valid")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="print the names of the cases")
    add("--prepare", action="store_true", help="only build, and generate the store files")
    add("--report", action="store_true", help="only report the results that are already saved")
    add = parser.add_argument
    add("--update-docs", action="store_true", help="also write the report into docs/")
    add("--disk", type=Path, default="/var/tmp", metavar="DIR", help="for data; default /var/tmp")
    add("--output", type=Path, metavar="DIR", help="for results; default $HFCACHE_BUILD/ycsb")
    add("--side", type=Side, choices=list(Side), help="run one side only, to tune or profile it")
    add("--peer-setting", action="append", default=[], metavar="NAME=VALUE", help="for HBase")
    add("--daemon-option", action="append", default=[], metavar="OPTION", help="for hfcache serve")
    return parser


def _select_cases(options: argparse.Namespace) -> list[Case]:
    pattern = driver.parse_pattern(QUICK_PATTERN) if options.quick else options.only
    if pattern:
        return [case for case in CASES if pattern.search(case.name)]
    return [case for case in CASES if case.group != Group.SPLIT or options.list]


def _save_result(directory: Path, case: Case, result: dict[str, object]) -> None:
    text = json.dumps(result, indent=1, default=str)
    (directory / f"{case.name}.json").write_text(text + "\n")


def _run_cases(cases: Sequence[Case], options: argparse.Namespace, results_directory: Path) -> bool:
    """Returns whether no case failed. A failure loses the remaining cases of one deployment."""
    durations = LONG_DURATIONS if options.long else DEFAULT_DURATIONS
    durations = COUNTING_DURATIONS if options.counts else durations
    needs_libhadoop = any(case.deployment.origin == Origin.SHORT_CIRCUIT for case in cases)
    is_split_only = all(case.group == Group.SPLIT for case in cases)
    sides = [options.side] if options.side else [Side.HFCACHE] if is_split_only else list(Side)
    has_failed = False
    runner = None
    start_time = time.monotonic()
    with contextlib.ExitStack() as cleanup:
        for deployment, group in itertools.groupby(cases, lambda case: case.deployment):
            pending = list(group)
            store_file = get_store_file(options.disk / "hfcache-ycsb-tables", deployment)
            try:
                if not runner:
                    temporary = tempfile.TemporaryDirectory(prefix="ycsb-", dir=options.disk)
                    directory = Path(cleanup.enter_context(temporary)).resolve()
                    testbed = Testbed(
                        directory, sides, needs_libhadoop, not options.counts, cleanup
                    )
                    testbed.peer_settings = dict(s.split("=", 1) for s in options.peer_setting)
                    testbed.daemon_options = options.daemon_option
                    runner = Runner(testbed, durations)
                    environment = {
                        "machine": driver.describe_machine(),
                        "hbaseVersion": testbed.servers[0].jvm.call("getVersion"),
                        "secondsPerSide": durations.round_count * durations.round_seconds,
                    }
                for case, results in runner.measure_cases(tuple(pending), store_file):
                    result = {**environment, "threadCount": case.thread_count, "sides": results}
                    _save_result(results_directory, case, result)
                    pending.remove(case)
                    line = ycsb_report.format_progress(case, results)
                    print(f"{time.monotonic() - start_time:4.0f} s  {line}", file=sys.stderr)
            except Exception as error:
                is_skip = isinstance(error, unittest.SkipTest)
                has_failed |= not is_skip
                traceback.print_exc(limit=0 if is_skip else None)
                reason = str(error) if is_skip else f"failed with {type(error).__name__}"
                for case in pending:
                    _save_result(results_directory, case, {"skipReason": reason})
                cleanup.close()  # The JVMs may still be running a cluster.
                runner = None
    return not has_failed


def main() -> int:
    parser = _create_parser()
    options = parser.parse_args()
    cases = _select_cases(options)
    if not cases:
        parser.error(f"--only {options.only.pattern!r} matches no case; see --list")
    if not options.disk.is_dir():
        parser.error(f"--disk: {options.disk} is not a directory")
    if not all("=" in setting for setting in options.peer_setting):
        parser.error("--peer-setting must be NAME=VALUE")
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the daemons are stopped
    options.disk = options.disk.resolve()
    os.environ["HFCACHE_BUILD"] = str(harness.build_directory())
    output_directory = options.output or harness.build_directory() / "ycsb"
    results_directory = output_directory / "cases"
    results_directory.mkdir(parents=True, exist_ok=True)

    is_successful = True
    if not options.report:
        driver.build_project()
        for case in cases:
            get_store_file(options.disk / "hfcache-ycsb-tables", case.deployment)
        if options.prepare:
            java.get_libhadoop_directory()
            return 0
        is_successful = _run_cases(cases, options, results_directory)

    report = ycsb_report.Report.load(results_directory)
    report.write_files(output_directory)
    if options.update_docs:
        report.update_docs(CHECKOUT / "docs")
    print(report.format_summary())
    print(
        f"The tables, the chart and each case's result are in {output_directory}", file=sys.stderr
    )
    return 0 if is_successful else 1
