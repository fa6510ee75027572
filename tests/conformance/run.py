"""Runs conformance cases without pytest. See README.md."""

import argparse
import collections
import sys

from harness import answers, check
from harness.cases import families, load_family

FAILURES_SHOWN_PER_NAME = 4


def survey(cases, verbose):
    """Counts the kinds of answer, so that a case which fails by mistake gets noticed."""
    kinds = collections.Counter()
    for case in cases:
        answer = answers.load(case.key)
        if isinstance(answer, str):
            kind, detail = "without an answer", answer
        elif answer.has_no_kernel:
            kind, detail = "without a kernel in TensorFlow", "no kernel"
        elif answer.errors:
            kind, detail = "expecting an error", str(answer.errors[0])[:160]
        else:
            kind, detail = "expecting values", None
        kinds[kind] += 1
        if verbose and detail:
            print(f"{case}\n    {detail}")
    return ", ".join(f"{count} {kind}" for kind, count in kinds.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="files in cases/, ops and graph functions")
    parser.add_argument("-v", "--verbose", action="store_true", help="list TensorFlow's errors")
    parser.add_argument("--oracle", action="store_true", help="only ask TensorFlow")
    options = parser.parse_args()
    names = set(options.names) - set(families())
    chosen = {
        family: [case for case in load_family(family) if not names or case.name in names]
        for family in [name for name in options.names if name not in names] or families()
    }
    cases = [case for family in chosen.values() for case in family]
    if unknown := names - {case.name for case in cases}:
        parser.error(f"no cases for {', '.join(sorted(unknown))}")
    answers.ask_oracle(chosen)
    print(f"{len(cases)} cases: {survey(cases, options.verbose or options.oracle)}")
    if options.oracle:
        return 0
    failed = collections.Counter()
    for case, message in check.failures(cases):
        failed[case.name] += 1
        if failed[case.name] <= FAILURES_SHOWN_PER_NAME or names:
            print(f"FAIL {message}")
    if failed:
        print("failures:", ", ".join(f"{name} {count}" for name, count in failed.items()))
    print(f"{len(cases) - failed.total()} passed, {failed.total()} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
