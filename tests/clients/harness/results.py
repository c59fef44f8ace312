"""A suite's file of results, whose format functions.sh describes."""

from pathlib import Path
from typing import NamedTuple


class Result(NamedTuple):
    outcome: str
    test: str
    message: str


def one_line(text: str) -> str:
    return " ".join(text.split())


def read(path: Path) -> dict[str, Result]:
    """The last result of each test."""
    with path.open(errors="replace") as lines:
        results = [Result(*line.rstrip("\n").split("\t")) for line in lines]
    return {result.test: result for result in results}


def append(path: Path, result: Result) -> None:
    with path.open("a", errors="replace") as file:
        print(*map(one_line, result), sep="\t", file=file)
