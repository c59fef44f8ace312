"""Reports on a suite's results: report.py SUITE.toml RESULTS.tsv

The status is 1 if the suite misses a target, or a failure has no known cause. SUITE.toml holds:

    tests = 2061       # how many results a whole run has
    target = 98        # the percentage that must pass, of those neither skipped nor set apart
    most_skipped = 130 # optional

    [[cause]]          # a failure has the first cause that fits it
    text = "Needs cuBLAS"
    set_apart = true   # optional: only for math libraries, IPC and machine code
    tests = ["test_matmul", "test_dot$"] # optional: patterns, of which one is in the test's name
    message = "libcublas"                # optional: a pattern that is in the failure's message
"""

import re
import sys
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import results
from results import Result


@dataclass
class Cause:
    text: str
    set_apart: bool = False
    tests: list[str] = field(default_factory=list)
    message: str = ""
    failures: list[Result] = field(default_factory=list)

    def fits(self, failure: Result) -> bool:
        return all(
            re.search(pattern, text)
            for pattern, text in [
                ("|".join(self.tests), failure.test),
                (self.message, failure.message),
            ]
        )


def main(suite_path: Path, results_path: Path) -> int:
    suite = tomllib.loads(suite_path.read_text())
    found = results.read(results_path).values()
    unknown = Cause("No known cause")
    causes = [*(Cause(**cause) for cause in suite.get("cause", [])), unknown]
    for result in found:
        if result.outcome == "failed":
            next(cause for cause in causes if cause.fits(result)).failures.append(result)

    for cause in causes:
        if cause.failures:
            print(f"{cause.text}: {len(cause.failures)}{', set apart' if cause.set_apart else ''}")
        for failure in cause.failures:
            print(f"  {failure.test}", *([failure.message[:200]] if cause is unknown else []))

    counts = Counter(result.outcome for result in found)
    passed, failed, skipped = counts["passed"], counts["failed"], counts["skipped"]
    set_apart = sum(len(cause.failures) for cause in causes if cause.set_apart)
    counted = passed + failed - set_apart
    share = 100 * passed / max(counted, 1)
    print(f"\n{passed} passed, {failed} failed ({set_apart} set apart), {skipped} skipped")
    print(f"{passed} of {counted} is {share:.2f}%, and the target is {suite['target']}%")

    checks = [
        (len(found) == suite["tests"], f"{len(found)} tests have a result, not {suite['tests']}"),
        (share >= suite["target"], "too few tests passed"),
        (skipped <= suite.get("most_skipped", skipped), "too many tests were skipped"),
        (not unknown.failures, "some failures have no known cause"),
    ]
    problems = [problem for holds, problem in checks if not holds]
    for problem in problems:
        print(f"FAILED: {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
