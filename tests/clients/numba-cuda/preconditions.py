"""A pytest plugin with what numba-cuda's tests take for granted."""

import os

import pytest

# The launcher gives Numba a cache of its own. The tests of caching look in the default place.
del os.environ["NUMBA_CACHE_DIR"]


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    """The wheel leaves out the file that has this fixture."""
    if request.cls:
        request.cls._dump_failed_filechecks = False
