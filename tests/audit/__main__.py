"""tests/audit/run [BUILD [TREE]]: looks for ways around the supervisor, and fails if it finds one."""

import sys
from pathlib import Path

from audit.programs import audit_programs
from audit.text import audit_tree
from harness.paths import BUILD, CHECKOUT


def main(arguments: list[str]) -> int:
    if len(arguments) > 2 or any(argument.startswith("-") for argument in arguments):
        sys.exit(__doc__)
    build = Path(arguments[0]) if arguments else BUILD
    tree = Path(arguments[1]) if len(arguments) > 1 else CHECKOUT

    findings = [*audit_tree(tree), *audit_programs(build)]
    for finding in findings:
        print(finding)
    print(f"bypass audit: {len(findings) or 'no'} finding{'s' if len(findings) > 1 else ''}")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
