"""tally.py REPORT...: sums JUnit reports, and prints 'N passed, N failed, N skipped'."""

import sys
from collections import Counter
from xml.etree import ElementTree

OUTCOMES = {"failure": "failed", "error": "failed", "skipped": "skipped"}


def outcome(case: ElementTree.Element) -> str:
    return next((name for tag, name in OUTCOMES.items() if case.find(tag) is not None), "passed")


def main(reports: list[str]) -> None:
    cases = (case for report in reports for case in ElementTree.parse(report).iter("testcase"))
    counts = Counter(map(outcome, cases))
    print(", ".join(f"{counts[name]} {name}" for name in ("passed", "failed", "skipped")))


if __name__ == "__main__":
    main(sys.argv[1:])
