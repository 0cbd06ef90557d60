"""Fails when CTest's JUnit file shows a test skipped for a reason that CI does not accept."""

import sys
from xml.etree import ElementTree

# A skipped test prints one of these when it lacks a GPU, or the files in ../shared.
ACCEPTED = ("needs a GPU", "needs the shared files")


def main() -> int:
    cases = list(ElementTree.parse(sys.argv[1]).iter("testcase"))
    skipped = [case for case in cases if case.find("skipped") is not None]
    refused = [
        case
        for case in skipped
        if not any(reason in "".join(case.itertext()) for reason in ACCEPTED)
    ]
    for case in refused:
        print(f"{case.get('name')} was skipped, and CI must run it", file=sys.stderr)
    print(f"{len(cases) - len(skipped)} passed, {len(refused)} failed, {len(skipped)} skipped")
    return 1 if refused else 0


if __name__ == "__main__":
    sys.exit(main())
