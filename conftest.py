import os

import pytest

import bayeskit


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite runs in parallel. Named files do not, so that they start at once."""
    whole = not config.option.file_or_dir and not hasattr(config, "workerinput")
    if whole and getattr(config.option, "numprocesses", 0) is None:
        config.option.numprocesses, config.option.dist = min(os.cpu_count() or 1, 4), "worksteal"
    return (yield)


@pytest.fixture(autouse=True)
def _name_bayeskit_in_doctests(doctest_namespace):
    doctest_namespace["bk"] = bayeskit
