import sys
from pathlib import Path

import pytest

from relational_gym import InputError
from relational_gym.exports.minari import to_minari


@pytest.mark.interop
@pytest.mark.parametrize(
    "check",
    [
        "holds_evaluations_episodes",
        "recovers_its_environment",
        "leaves_nothing_half_written_or_replaced",
        "holds_a_tasks_episodes_and_logs",
    ],
)
def test_a_dataset(python, check):
    assert python("exports", Path(__file__).parent / "scripts/minari_checks.py", check).endswith("passed\n")


def test_without_minari_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match="pip install"):
        to_minari(lambda observation: 0, "any-v0")
