import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from relational_gym import Results

ROOT = Path(__file__).parents[2]
HOMES = {
    "relational_gym": "relational_gym",
    "agents/relational_agents": "relational_agents",
    "conf": "relational_agents/conf",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy, since building leaves files behind."""
    folder = tmp_path_factory.mktemp("project")
    for home in HOMES:
        shutil.copytree(ROOT / home, folder / home, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def test_the_wheel_holds_the_whole_tree_and_runs_from_an_empty_folder(project, tmp_path):
    tree = {
        f"{package}/{path.relative_to(project / home).as_posix()}"
        for home, package in HOMES.items()
        for path in (project / home).rglob("*")
        if path.is_file()
    }
    # With no flags, `build` makes the wheel from the sdist, which checks both.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", project], check=True, capture_output=True)
    (wheel,) = project.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == tree

    # A new environment that borrows this one's libraries, but not its editable install.
    venv.create(tmp_path / "env", symlinks=True)
    (next((tmp_path / "env").rglob("site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--ignore-installed", wheel], check=True
    )
    (tmp_path / "empty").mkdir()
    sweep = ["-m", "agent=exact,crisis", "episodes=30", "logger=none", "hydra.sweep.dir=sweep"]
    subprocess.run([python.with_name("relational-evaluate"), *sweep], cwd=tmp_path / "empty", check=True)
    assert Results.load(tmp_path / "empty" / "sweep" / "1").git_commit is None
