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
