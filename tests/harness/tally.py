"""Sums up the stages of tests/run. A stage with no reports, or a failure outside them, counts as one test."""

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


def stage_outcomes(stage: Path) -> list[Outcome]:
    outcomes = [outcome for report in sorted(stage.glob("*.xml")) for outcome in report_outcomes(report)]
    verdict = stage / "verdict"
    if not verdict.exists() or verdict.read_text().strip() != "ok":
        return outcomes if "failed" in dict(outcomes) else [*outcomes, ("failed", f"see {stage}/log")]
    return outcomes or [("passed", "")]


def main() -> int:
    counts: Counter[str] = Counter()
    for stage in sorted(Path(sys.argv[1]).iterdir()):
        for kind, detail in stage_outcomes(stage):
            counts[kind] += 1
            if kind != "passed":
                print(f"{kind} in {stage.name}: {detail}")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
