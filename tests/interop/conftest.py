import os
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


@cache
def python_in(environment):
    if environment is None:
        return sys.executable
    python_for = runpy.run_path(str(ROOT / "benchmarks/peers/environments.py"))["python_for"]
    return python_for(HERE / f"requirements/{environment}.txt", with_project=not environment.startswith("gymnasium-"))


@pytest.fixture
def python(tmp_path):
    """Runs Python in an empty folder, in a named environment or with None in this one, and returns its output."""

    def run(environment, *arguments, **variables):
        # Ray must never start by itself, and datasets must stay out of the home folder.
        variables |= {"RAY_ENABLE_AUTO_CONNECT": "0", "MINARI_DATASETS_PATH": str(tmp_path / "datasets")}
        command = [python_in(environment), *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)
        if done.returncode:
            pytest.fail(done.stderr[-3000:], pytrace=False)
        return done.stdout

    return run
