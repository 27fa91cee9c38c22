"""Sums up the stages of tests/run from their JUnit reports.

A stage counts as one failed test if it never started, did not end, failed outside its reports, or ran no test.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

Outcome = tuple[str, str]  # "passed", "failed" or "skipped", and what to say about it


def report_outcomes(report: Path) -> Iterator[Outcome]:
    try:
        cases = list(ElementTree.parse(report).iter("testcase"))
    except ElementTree.ParseError:
        cases = []
    if not cases:
        yield "failed", f"{report.stem} reported no test"
    for case in cases:
        name = f"{case.get('classname', report.stem)}::{case.get('name')}"
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed", name
        elif (skip := case.find("skipped")) is not None:
            yield "skipped", f"{name}: {skip.get('message', '')}"
        else:
            yield "passed", name


def stage_outcomes(stage: Path, has_tests: bool) -> list[Outcome]:
    if not stage.is_dir():
        return [("failed", "it never started")]
    outcomes = [outcome for report in sorted(stage.glob("*.xml")) for outcome in report_outcomes(report)]
    kinds = {kind for kind, _ in outcomes}
    verdict = stage / "verdict"

    if "failed" in kinds:
        return outcomes
    if not verdict.exists() or verdict.read_text().strip() != "ok":
        return [*outcomes, ("failed", f"see {stage}/log")]
    if has_tests and "passed" not in kinds:
        return [*outcomes, ("failed", "it ran no test")]
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="holds a folder for each stage that started")
    parser.add_argument("--tests", nargs="+", required=True, metavar="STAGE", help="these must run at least one test")
    parser.add_argument("--plain", nargs="+", default=[], metavar="STAGE", help="these need only succeed")
    arguments = parser.parse_args()

    counts: Counter[str] = Counter()
    started = [stage.name for stage in arguments.results.iterdir()]
    for name in sorted({*arguments.tests, *arguments.plain, *started}):
        for kind, detail in stage_outcomes(arguments.results / name, has_tests=name not in arguments.plain):
            counts[kind] += 1
            if kind != "passed":
                print(f"{kind} in {name}: {detail}")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
