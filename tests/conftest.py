import os
import subprocess

import pytest


@pytest.fixture
def program():
    return os.environ["PEERLANE_PROGRAM"]


@pytest.fixture
def peerlane(program, tmp_path, monkeypatch):
    """Runs the program in a scratch folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, *words, code=0, **options):
        command = [program, *line.split(), *words]
        ending = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert ending.returncode == code, ending.stdout + ending.stderr
        return ending

    return run


def pytest_sessionfinish(session, exitstatus):
    """CTest counts a file as skipped when one of its tests was, and none failed."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if exitstatus == 0 and reporter.stats.get("skipped"):
        session.exitstatus = 77
