"""A pytest plugin that picks the tests that unittest would, less those for the `cpu` device."""

import pytest


def pytest_configure(config: pytest.Config) -> None:
    # A module's `test_` functions are not tests, but what it makes a test of for each device.
    config.getini("python_functions").clear()


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = [item for item in items if not item.name.endswith("_cpu")]
