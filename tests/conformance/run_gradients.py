"""Runs gradient cases without pytest. See README.md."""

import argparse
import collections
import sys

from harness import gradient_cases, gradient_check

FAILURES_SHOWN_PER_NAME = 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="files in gradients/, ops and graph functions")
    options = parser.parse_args()
    ops, names = gradient_check.ops_with_rules(), set(options.names)
    cases = [
        case
        for case in gradient_cases.gradient_cases(ops)
        if not names or {case.name, case.where.partition(".")[0]} & names
    ]
    if not cases:
        parser.error(f"no cases for {', '.join(sorted(names))}")
    gradient_cases.ask_oracle(ops, cases)
    print(f"{len(cases)} cases: {sum(map(gradient_check.is_compared, cases))} expecting values")
    failed = collections.Counter()
    for case, message in gradient_check.failures(cases):
        failed[case.name] += 1
        if failed[case.name] <= FAILURES_SHOWN_PER_NAME or case.name in names:
            print(f"FAIL {message}")
    if failed:
        print("failures:", ", ".join(f"{name} {count}" for name, count in failed.items()))
    print(f"{len(cases) - failed.total()} passed, {failed.total()} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
