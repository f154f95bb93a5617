import pytest

import bayeskit


@pytest.fixture(autouse=True)
def _name_bayeskit_in_doctests(doctest_namespace):
    doctest_namespace["bk"] = bayeskit
