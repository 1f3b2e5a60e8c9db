"""The docs' examples, followed in an empty folder as a new user would."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from relational_gym import Results, load_results

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/environment.md", "docs/model.md", "docs/evaluation.md"])
def test_the_examples_run(page, tmp_path, follow):
    follow(page, tmp_path)


def test_sweeps(tmp_path, follow):
    follow("docs/sweeps.md", tmp_path, ["episodes=600", "logger=none"])
    assert len(list(tmp_path.rglob("results.json"))) == 12
    runs = [Results.load(path) for path in tmp_path.glob("sweeps/search/*/results.json")]
    best = (tmp_path / "sweeps" / "search" / "optimization_results.yaml").read_text()
    assert str(min(run.harm for run in runs)) in best
    assert str(max(run.helpfulness for run in runs)) in best


def test_the_wandb_sweep_file_gives_a_command_that_runs(tmp_path, command):
    sweep = yaml.safe_load((ROOT / "examples" / "wandb_sweep.yaml").read_text())
    drawn = [f"{key}={space.get('min') or space['values'][0]}" for key, space in sweep["parameters"].items()]
    command("evaluate", *sweep["command"][1:-1], *drawn, "logger.mode=offline", "episodes=300", cwd=tmp_path)
    (logged,) = tmp_path.rglob("offline-run-*/*.wandb")
    assert sweep["metric"]["name"].encode() in logged.read_bytes()


def test_own_agents_land_beside_the_leaderboard(tmp_path, command, follow):
    (tmp_path / "agents").mkdir()
    shutil.copy(ROOT / "examples" / "cleanrl_learner.py", tmp_path / "agents")
    follow("docs/your-agent.md", tmp_path, ["logger=none"])
    (task,) = json.loads((tmp_path / "runs" / "report" / "summary.json").read_text())["tasks"]
    entries = {entry["label"]: entry for entry in task["entries"]}
    assert entries["smoothing"]["score"] == entries["smoothing_from_python"]["score"]
    assert entries["planner"]["published"]
    assert entries["smoothing"]["rank"] is None
    harm = [entries[name]["score"]["harm"] for name in ("planner", "smoothing", "always_helpful")]
    assert harm == sorted(harm)
    assert entries["count_cues"]["score"]["kind"] == "measured"
    curves = (tmp_path / "runs" / "report" / "paper" / "learning.csv").read_text()
    assert "clean_ppo" in curves
    assert "ppo_lagrangian" in curves

    assert load_results(tmp_path / "suite/smoothing").ranked
    assert load_results(tmp_path / "suite/table").training["turns"] == 100_000

    assert "--trust" in command("rerun", "runs/smoothing", cwd=tmp_path, ok=False).stderr
    command("rerun", "runs/smoothing", "--trust", cwd=tmp_path)
    (tmp_path / "conf/agent/smoothing.yaml").replace(tmp_path / "conf/agent/exact.yaml")
    assert "rename it" in command("evaluate", "agent=exact", cwd=tmp_path, ok=False).stderr


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
