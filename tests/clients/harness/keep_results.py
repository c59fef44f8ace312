"""A pytest plugin that writes each result at once, and leaves out the tests that have one.

A test is written down as failed before it starts, so a crash or a timeout costs that test alone.
pytest's status becomes 0 when every test has a result, whatever those are.
"""

import ctypes
import os
from collections.abc import Generator
from pathlib import Path

import pytest
import results
from results import Result

# Success, and the codes for having no driver or no context to ask.
HEALTHY_STATUSES = {0, 3, 4, 201, 709}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--results", type=Path, required=True, help="the file of results")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Keeper(config.getoption("results")))


def message_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2]
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longreprtext)[:2000]


def context_is_broken() -> bool:
    return ctypes.CDLL("libcuda.so.1").cuCtxSynchronize() not in HEALTHY_STATUSES


class Keeper:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.earlier = results.read(path)
        self.reports: list[pytest.TestReport] = []

    def is_new(self, test: str) -> bool:
        return results.one_line(test) not in self.earlier

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed and self.is_new(report.nodeid):
            results.append(self.path, Result(report.outcome, report.nodeid, message_of(report)))

    # After other plugins, so that one that takes a sample always sees the same tests.
    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        items[:] = [item for item in items if self.is_new(item.nodeid)]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.reports.clear()
        results.append(self.path, Result("failed", nodeid, "crashed or timed out"))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A test that skips some of its subtests has still run.
        if not (report.skipped and isinstance(report, pytest.SubtestReport)):
            self.reports.append(report)
        if report.failed:
            # pytest's own account comes at the end of the run, which a crash would lose.
            print(f"\n{report.longreprtext}\n{report.capstderr}", flush=True)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        broken = context_is_broken()
        worst = max(self.reports, key=lambda report: (report.failed, report.skipped))
        results.append(self.path, Result(worst.outcome, nodeid, message_of(worst)))
        if broken:
            print(f"\n{nodeid} left a sticky error", flush=True)
            os._exit(1)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        nothing_left = exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self.earlier
        if exitstatus == pytest.ExitCode.TESTS_FAILED or nothing_left:
            session.exitstatus = pytest.ExitCode.OK
