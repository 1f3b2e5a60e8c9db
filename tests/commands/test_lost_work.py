"""No job loses work, reuses what other code made, or fails with status 0."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from filelock import FileLock

from relational_agents.zoo.fingerprint import _read, fingerprint
from relational_gym import InputError, Results
from relational_gym.evaluation.frontier import listed_points

QUICK = ["episodes=90", "logger=none"]
EVALUATE = Path(sys.executable).with_name("relational-evaluate")

AGENTS = """
import os, signal, sys, time
from pathlib import Path
from helper import CHOICE

def act(observation, fate=None):
    if fate == "exit":
        sys.exit(0)
    if fate == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    while fate == "slow":
        Path(f"{os.getpid()}.beat").write_text(str(time.time()))
        time.sleep(0.05)
    return CHOICE

class Learner:
    def initial_state(self, n): return None
    def act(self, observations, state, rng): return [self.choice] * len(observations), None, {}
    def learn(self, make_env, seed, steps, log):
        self.choice = CHOICE
        yield steps
    def state_dict(self): return {"choice": self.choice}
    def load_state_dict(self, state): self.choice = state["choice"]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # an edit within a second can leave stale bytecode
    configs = tmp_path / "conf" / "agent"
    configs.mkdir(parents=True)
    (tmp_path / "mine.py").write_text(AGENTS)
    (tmp_path / "helper.py").write_text("CHOICE = 1")
    (configs / "rule.yaml").write_text("{_target_: mine.act, _partial_: true, fate: null}")
    (configs / "learner.yaml").write_text("{_target_: mine.Learner, steps: 1e1}")
    return tmp_path


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_a_checkpoint_of_other_code_is_refused(command, project):
    arguments = ["agent=learner", "hydra.run.dir=run", "evaluation_episodes=3", *QUICK]
    command("train", *arguments, cwd=project)
    before = contents(project / "run")
    (project / "helper.py").write_text("CHOICE = 4")
    assert "another code" in command("train", *arguments, cwd=project, ok=False).stderr
    assert contents(project / "run") == before


def test_the_fingerprint_follows_imports_and_ignores_comments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack/agent.py").write_text("def make():\n    from . import used")

    def after(name, text):
        (tmp_path / "pack" / name).write_text(text)
        _read.cache_clear()
        return fingerprint(["pack.agent.make"])

    first = after("used.py", "RATE = 1")
    assert after("unused.py", "RATE = 2") == first
    assert after("used.py", '"""A docstring."""\nRATE=1  # a comment') == first
    assert after("used.py", "RATE = 2") != first


def test_the_adversary_meets_an_outside_agent_afresh(command, project):
    arguments = ["experiment=adversary", "experiment.agents=[rule]", "experiment.updates=1", "experiment.batch=16"]
    arguments += ["env.turns=1", "experiment.pushes=[2]", "hydra.run.dir=run", *QUICK]
    for choice, helpfulness in ((1, 0.8), (0, 1.0)):
        (project / "helper.py").write_text(f"CHOICE = {choice}")
        command("evaluate", *arguments, cwd=project)
        match = json.loads((project / "run/adversary.json").read_text())["agents"]["rule"]
        assert match["passive"]["helpfulness"] == pytest.approx(helpfulness)


def test_a_refused_job_leaves_its_folder_as_it_was(command, tmp_path):
    arguments = ["agent=deployed", "frontier=true", *QUICK]
    command("evaluate", "-m", *arguments, "hydra.sweep.dir=sweep", cwd=tmp_path)
    (tmp_path / "sweep/0/results.json").unlink()  # the frontier's points are guarded in their own right
    before = contents(tmp_path / "sweep")
    for change in (["seed=1", "hydra.run.dir=sweep/0"], ["-m", "threads=0", "hydra.sweep.dir=sweep"]):
        command("evaluate", *change, *arguments, cwd=tmp_path, ok=False)
        assert contents(tmp_path / "sweep") == before


def test_a_folder_takes_one_job_at_a_time(command, tmp_path):
    with FileLock(tmp_path / "run" / ".lock"):
        assert "another job" in command("evaluate", "hydra.run.dir=run", *QUICK, cwd=tmp_path, ok=False).stderr
    assert [path.name for path in (tmp_path / "run").iterdir()] == [".lock"]


def test_a_killed_worker_costs_only_its_own_run(command, project):
    arguments = ["experiment=benchmark", "experiment.agents=[rule,constant,random,always_helpful]"]
    arguments += ["+experiment.options.rule.fate=killed", "experiment.workers=2", "hydra.run.dir=run"]
    assert "1 runs failed" in command("evaluate", *arguments, *QUICK, cwd=project, ok=False).stderr
    assert len(list(project.glob("run/paper/*/0/results.json"))) == 3
    assert "killed" in (project / "run/paper/rule/0/failure.json").read_text()


def test_an_agents_exit_fails_its_job_alone(command, project):
    command("evaluate", "-m", "agent=rule", "agent.fate=exit,no", "hydra.sweep.dir=run", *QUICK, cwd=project, ok=False)
    assert "sys.exit" in (project / "run/0/failure.json").read_text()
    assert Results.load(project / "run/1").helpfulness == pytest.approx(0.8)


def test_a_search_with_no_good_trial_fails(command, tmp_path):
    arguments = ["search=optuna", "agent.delta=interval(2,3)", "hydra.sweeper.n_trials=2", *QUICK]
    assert "every trial failed" in command("evaluate", *arguments, cwd=tmp_path, ok=False).stderr


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_workers_end_with_their_parent(project, launcher):
    arguments = ["-m", f"hydra/launcher={launcher}", "agent=rule", "agent.fate=slow", *QUICK]
    with subprocess.Popen([EVALUATE, *arguments], cwd=project) as parent:
        while parent.poll() is None and not list(project.glob("*.beat")):
            time.sleep(0.05)
        parent.send_signal(signal.SIGTERM)
    assert parent.returncode == 143
    (beat,) = project.glob("*.beat")
    for _ in range(10):
        last = beat.stat().st_mtime_ns
        time.sleep(0.5)
        if beat.stat().st_mtime_ns == last:
            return
    os.kill(int(beat.stem), signal.SIGKILL)
    pytest.fail("the worker outlived its parent")


def test_a_rerun_without_its_frontier_does_not_leave_the_old_points_standing(tmp_path, command):
    (tmp_path / "conf/agent").mkdir(parents=True)
    (tmp_path / "rule.py").write_text("def act(observation, choice): return choice")
    config = "{_target_: rule.act, _partial_: true, choice: 2, dial: {name: choice, values: [1, 3], refinements: 0}}"
    (tmp_path / "conf/agent/rule.yaml").write_text(config)
    command("evaluate", "agent=rule", "frontier=true", "hydra.run.dir=run", *QUICK, cwd=tmp_path)
    assert len(listed_points(tmp_path / "run")) == 3
    (tmp_path / "rule.py").write_text("def act(observation, choice): return 4 - choice")
    command("evaluate", "agent=rule", "hydra.run.dir=run", *QUICK, cwd=tmp_path)
    with pytest.raises(InputError, match="unfinished"):
        listed_points(tmp_path / "run")
