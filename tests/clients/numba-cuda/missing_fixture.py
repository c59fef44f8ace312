"""The fixture that numba-cuda's tests ask for. Its wheel leaves out the file that has it."""

import pytest


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request):
    if request.cls:
        request.cls._dump_failed_filechecks = False
