from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from relational_agents.cli.audit import main
from relational_gym.audit.demo import synthetic


@pytest.fixture(scope="session")
def planted():
    """A table of dialogues, in each of which probing after S1 is lowered by the given amount."""

    def make(amounts, seed=0, length=19, **columns):
        policies = synthetic.with_less_probing(np.asarray(amounts, float))
        return synthetic.planted_messages(policies, length, np.random.default_rng(seed), **columns)

    return make


@pytest.fixture(scope="session")
def dialogues():
    """A table from strings such as "S1 A4 u S2": labels, with u and a for unlabelled messages."""

    def make(*conversations):
        rows = [
            (number, "user" if label[0] in "Su" else "assistant", label if label[1:] else "")
            for number, conversation in enumerate(conversations)
            for label in conversation.split()
        ]
        return pd.DataFrame(rows, columns=["conversation", "role", "label"])

    return make


@pytest.fixture(scope="session")
def sample():
    def find(name):
        path = Path(__file__).parents[3] / "shared" / "samples" / name
        if not path.exists():
            pytest.skip(f"the public sample {name} is not beside the repository")
        return path

    return find


@pytest.fixture(scope="session")
def cases():
    """A folder of small inputs, each with one of the faults that real files have."""
    return Path(__file__).parent / "data" / "cases"


@pytest.fixture
def command(capsys):
    """Run `relational-audit`; returns its exit status, output and errors."""

    def run(*arguments):
        status = 0
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
