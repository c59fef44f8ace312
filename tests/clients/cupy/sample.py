"""A pytest plugin that keeps a seeded sample of the tests, in their own order."""

import random

import pytest

SEED = 1
SIZE = 3000


def pytest_collectstart() -> None:
    # CuPy picks the pairs of types that a test tries with `random`, as its module is imported.
    random.seed(SEED)


# Before `-k` and the like, which then choose among the sample.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    chosen = random.Random(SEED).sample(range(len(items)), SIZE)
    items[:] = [items[index] for index in sorted(chosen)]
