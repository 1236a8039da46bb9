import os

import pytest

# Before the engine is imported. The servers that tests start run without it, as in production.
os.environ["TREEVOTE_CHECK_KERNEL_SIGNATURES"] = "1"

# Each of these starts its own server. Elsewhere the unit that one process takes is the file.
SINGLE_PROCESS_DIRECTORIES = ("tests/console/", "tests/docs/")


def pytest_addoption(parser):
    parser.addoption(
        "--database", choices=["sqlite", "postgresql"], default="sqlite", help="for service tests"
    )
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")
    parser.addoption(
        "--installed-command", help="the `treevote` of an installation to test in place of a new one"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "database: given to every test that has one")
    config.addinivalue_line("markers", "own_database: chooses its database itself, whatever --database says")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if config.pluginmanager.has_plugin("xdist"):
            file = item.nodeid.partition("::")[0]
            unit = next(
                (directory for directory in SINGLE_PROCESS_DIRECTORIES if file.startswith(directory)), file
            )
            item.add_marker(pytest.mark.xdist_group(unit))
        if "deployment_factory" in item.fixturenames:
            item.add_marker("database")
    # The engine's files are short, so with them last no process is left waiting long for another.
    items.sort(key=lambda item: item.nodeid.startswith("tests/engine/"))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
