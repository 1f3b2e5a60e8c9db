import json
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = Path(__file__).parent / "scripts/bare.py"


@pytest.mark.interop
@pytest.mark.parametrize("environment", ["gymnasium-oldest", "gymnasium-newest"])
def test_numpy_and_gymnasium_are_enough(python, tmp_path, environment):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("relational_gym", "agents", "conf"):  # a copy, so that the build leaves nothing in the checkout
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    python(environment, "-m", "pip", "install", "--no-deps", "--target", site, source)

    bare, full = json.loads(python(environment, SCRIPT, PYTHONPATH=str(site))), json.loads(python(None, SCRIPT))
    assert bare["others"] == [] and Path(bare["home"]).is_relative_to(site)
    assert (bare["gymnasium"] == "1.2.2") == (environment == "gymnasium-oldest")
    assert bare["figures"] == {name: pytest.approx(values) for name, values in full["figures"].items()}
