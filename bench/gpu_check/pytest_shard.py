"""A pytest plugin that runs a share of the tests and notes each outcome at once, without pytest-xdist."""

import json
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--shard", help="Such as 0/4, for the first test of every four.")
    parser.addoption("--outcomes", help="A file for one line of JSON for each test.")


def pytest_configure(config: pytest.Config) -> None:
    index, count = map(int, str(config.getoption("shard")).split("/"))
    config.pluginmanager.register(Shard(index, count, Path(str(config.getoption("outcomes")))))


class Shard:
    def __init__(self, index: int, count: int, outcomes: Path) -> None:
        self._share, self._outcomes = slice(index, None, count), outcomes

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = items[self._share]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._note(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._note(report)

    def _note(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        """pytest prints its tracebacks only at the end, which a shard that is stopped never reaches."""
        line = {"test": report.nodeid, "outcome": report.outcome, "why": report.longreprtext}
        with self._outcomes.open("a") as file:
            print(json.dumps(line), file=file)
