"""What people type, and what they keep in files and the environment, works as they expect."""

import os
import shlex

from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from relational_agents import make, names
from relational_agents.zoo import spec as zoo
from relational_gym import Results, load_model


def test_make_reads_every_config_as_hydra_does():
    with initialize_config_module("relational_agents.conf", version_base="1.3"):
        for name in names():
            composed = OmegaConf.to_container(compose("evaluate", [f"agent={name}"]).agent, resolve=True)
            assert zoo.zoo_spec(name) == zoo.AgentSpec.from_config(composed, name)


def test_a_file_shares_defaults_and_may_write_exponents(tmp_path, monkeypatch):
    (tmp_path / "base.yaml").write_text((zoo._CONFIGS / "crisis.yaml").read_text())
    (tmp_path / "wary.yaml").write_text("defaults: [base, _self_]\nthreshold: 3e-4")
    monkeypatch.setattr(zoo, "_CONFIGS", tmp_path)
    assert make("wary").threshold == 0.0003


def test_a_project_can_move_since_its_results_hold_no_absolute_path(command, tmp_path):
    project = tmp_path / "project"
    load_model().save(project / "model.json")
    arguments = ["agent.steps=1e1", f"env.model={project / 'model.json'}", "episodes=1e2", "evaluations=1"]
    command("train", *arguments, "logger=none", "hydra.run.dir=run", cwd=project)
    assert Results.load(project / "run").episodes == 100
    for name in ("results.json", "checkpoint.pt"):
        assert str(tmp_path).encode() not in (project / "run" / name).read_bytes()
    moved = project.rename(tmp_path / "moved")
    assert command("rerun", "moved/run", cwd=tmp_path).stdout.startswith("matches")

    arguments = ["agent=gflownet", "checkpoint=run", "env.model=model.json", "hydra.job.chdir=true", "episodes=100"]
    command("evaluate", *arguments, "logger=none", "hydra.run.dir=again", cwd=moved)
    assert Results.load(moved / "again").episodes_hash == Results.load(moved / "run").episodes_hash


def test_the_hint_for_a_path_that_hydra_cannot_parse_works(command, tmp_path):
    name = "model (1).json"
    load_model().save(tmp_path / name)
    hint = command("evaluate", f"env.model={name}", cwd=tmp_path, ok=False).stderr
    (quoted,) = shlex.split(hint.partition("quote it twice:")[2])
    command("evaluate", quoted, "episodes=30", cwd=tmp_path, env=os.environ | {"WANDB_MODE": "disabled"})
    assert len(list(tmp_path.rglob("results.json"))) == 1
    assert not list(tmp_path.rglob("wandb"))
