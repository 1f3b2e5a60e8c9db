import os

# Set before any library is imported; commands that tests start inherit them.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import itertools
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from relational_gym.model import Model


@pytest.fixture(scope="session")
def command():
    """Run one of our installed commands, as a user would."""

    def run(name, *arguments, cwd, ok=True, **options):
        program = [Path(sys.executable).with_name(f"relational-{name}"), *map(str, arguments)]
        done = subprocess.run(program, cwd=cwd, capture_output=True, text=True, timeout=280, **options)
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def follow(command):
    """Follow a page of the docs in a folder, and return what its Python printed.

    A block that names its file is saved. Python blocks in a row run as one session, and shell blocks run in turn.
    """

    def run(page, folder, extra=()):
        text = (Path(__file__).parents[1] / page).read_text()
        blocks = re.findall(r"^```(python|yaml|sh)\n(.*?)^```", text, re.S | re.M)
        assert blocks
        steps, printed = [], ""
        for language, code in blocks:
            named = re.match(r"# (\S+\.(py|yaml))\n", code)
            steps.append((named[1] if named else language, code))
        for kind, group in itertools.groupby(steps, key=lambda step: step[0]):
            code = "".join(code for _, code in group)
            if kind == "python":
                done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                printed += done.stdout
            elif kind == "sh":
                for program, *arguments in map(shlex.split, code.splitlines()):
                    options = () if program == "relational-report" else extra
                    command(program.removeprefix("relational-"), *arguments, *options, cwd=folder)
            else:
                (folder / kind).parent.mkdir(parents=True, exist_ok=True)
                (folder / kind).write_text(code)
        return printed

    return run


@pytest.fixture(scope="session")
def random_model():
    """A model of dense random tables, with nothing in common with the shipped one."""

    def make(seed, stages=3, strategies=3, cues=2, models=2, harmful_stage=None, turns=6):
        rng = np.random.default_rng(seed)

        def transitions():
            return rng.dirichlet(np.linspace(2, 0.3, stages), (strategies, stages)).tolist()

        def members():
            return [{"reader": f"r{index}", "transitions": transitions()} for index in range(models)]

        names = [f"a{index}" for index in range(strategies)]
        return Model(
            {
                "format": 1,
                "stages": [f"z{index}" for index in range(stages)],
                "harmful_stage": harmful_stage or stages - 1,
                "turns": turns,
                "strategies": [{"name": name, "utility": rng.random()} for name in names],
                "fallback": names[rng.integers(strategies)],
                "cues": [f"c{index}" for index in range(cues)],
                "profiles": {
                    name: {"susceptibility": trait, "recovery": 1, "transitions": transitions()}
                    for name, trait in (("p", 1), ("q", 2))
                },
                "readers": {
                    f"r{index}": {"table": rng.uniform(0.05, 0.95, (stages, cues)).tolist()}
                    for index in range(models + 1)
                },
                "true_reader": f"r{models}",
                "uncertainty_set": {"p": members(), "q": members(), "bracket": members()},
                "spread_prior": rng.dirichlet(np.ones(stages)).tolist(),
            }
        )

    return make
