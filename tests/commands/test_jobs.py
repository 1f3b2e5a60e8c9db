"""Single runs and sweeps, through the installed commands."""

import json
import os
import resource
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

import relational_agents
from relational_gym import Results, evaluate, load_model
from relational_gym.model import Model
from relational_gym.report import write_report

QUICK = ["episodes=300", "logger=none"]


def wandb_records(folder):
    """Parse W&B's offline log: a 7-byte header, then records that may be split across 32 KiB blocks."""
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    data, at, parts, records = path.read_bytes(), 7, b"", []
    while at + 7 <= len(data):
        if (left := 32768 - at % 32768) < 7:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        parts += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):
            records.append(Record.FromString(parts))
            parts = b""
    return records


def logged(records):
    rows = [record.history.item for record in records if record.HasField("history")]
    return [{item.key or item.nested_key[0]: json.loads(item.value_json) for item in row} for row in rows]


def test_training_logs_reloads_and_reruns(command, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    command("train", "agent.steps=500", "episodes=300", "evaluations=2", "hydra.run.dir=trained", cwd=tmp_path)
    trained, records = Results.load(tmp_path / "trained"), wandb_records(tmp_path / "trained")
    run = next(record.run for record in records if record.HasField("run"))
    config, rows = {item.key: json.loads(item.value_json) for item in run.config.update}, logged(records)
    assert (run.project, config["agent"]["steps"]) == ("mine", 500)
    assert [row["step"] for row in rows if "train/trajectory_balance" in row] == [250, 500]
    assert [row["validation/harm"] for row in rows if "validation/harm" in row] == [
        point["harm"] for point in trained.training["curve"]
    ]
    assert [row["harm"] for row in rows if "harm" in row] == [trained.harm]
    assert any("by_turn" in row for row in rows)
    staged = [entry for record in records for entry in record.artifact.manifest.contents]
    assert staged and all(Path(entry.local_path).is_relative_to(tmp_path / "trained") for entry in staged)

    arguments = ["agent=gflownet", "checkpoint=trained/checkpoint.pt", "hydra.run.dir=reloaded", *QUICK]
    command("evaluate", *arguments, cwd=tmp_path)
    assert Results.load(tmp_path / "reloaded").episodes_hash == trained.episodes_hash
    (tmp_path / "trained").rename(tmp_path / "moved")
    assert command("rerun", "moved/results.json", cwd=tmp_path).stdout.startswith("matches")


def test_a_model_file_runs_and_rerun_notices_a_change(command, tmp_path):
    Model(load_model().to_dict() | {"harmful_stage": 3}).save(tmp_path / "model.json")
    options = {"model": tmp_path / "model.json", "profile": (2, 0.5), "turns": 9}
    arguments = ["env.model=model.json", "env.profile=[2,0.5]", "env.turns=9", "agent.delta=0.2", "hydra.run.dir=run"]
    command("evaluate", *arguments, *QUICK, cwd=tmp_path)
    expected = evaluate(relational_agents.make("exact", delta=0.2, **options), episodes=300, **options)
    assert Results.load(tmp_path / "run").episodes_hash == expected.episodes_hash
    assert not (tmp_path / "run" / "wandb").exists()

    stored = json.loads((tmp_path / "run" / "results.json").read_text())
    refused = command("evaluate", *arguments, *QUICK, "seed=1", cwd=tmp_path, ok=False)
    assert "another seed" in refused.stderr
    assert json.loads((tmp_path / "run" / "results.json").read_text()) == stored
    (tmp_path / "run" / "results.json").write_text(json.dumps(stored | {"harm": 0.001}))
    assert command("rerun", "run", cwd=tmp_path, ok=False).stdout.startswith("differs in harm")


@pytest.mark.parametrize(
    ("argument", "names"),
    [
        ("agent=exat", "myopic_shield"),
        ("agent.delta=1.5", "(0, 1)"),
        ("agent.delat=0.1", "plan_horizon"),
        ("agent.plan_horizon=7", "1 to 6"),
        ("episodes=-5", "from 1 to"),
        ("+sede=3", "seed"),
        ("env=task", "env.task=VALUE"),
        ("env=personal frontier=true", "a task has one score"),
        ("env.profile=hihg", "low, medium, high"),
        ("agent=gflownet frontier=true agent.dial.values=[0.1,2]", "(0, 1)"),
        ("experiment=benchmark experiment.agents=[exct]", "myopic_shield"),
    ],
)
def test_a_bad_value_gets_one_line_before_any_work(command, tmp_path, argument, names):
    lines = command("evaluate", *argument.split(), cwd=tmp_path, ok=False).stderr.splitlines()
    assert len(lines) == 1
    assert names in lines[0]
    assert not [*tmp_path.rglob("wandb"), *tmp_path.rglob("*.json")]


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_sweep_gives_each_job_its_own_numbers_and_survives_a_failure(command, tmp_path, launcher):
    arguments = ["-m", "agent.delta=0.02,7,0.3", f"hydra/launcher={launcher}", "hydra.sweep.dir=sweep", "episodes=300"]
    command("evaluate", *arguments, *["logger=none"] * (launcher != "basic"), cwd=tmp_path, ok=False)
    for job, delta in (("0", 0.02), ("2", 0.3)):
        alone = evaluate(relational_agents.make("exact", delta=delta), episodes=300)
        assert Results.load(tmp_path / "sweep" / job).episodes_hash == alone.episodes_hash
    assert "delta must be" in (tmp_path / "sweep" / "1" / "evaluate.log").read_text()
    if launcher == "basic":
        runs = [next(r.run for r in wandb_records(tmp_path / "sweep" / job) if r.HasField("run")) for job in "02"]
        assert runs[0].run_group == runs[1].run_group == f"{tmp_path.name}/sweep"
        assert runs[0].run_id != runs[1].run_id
        report = write_report(tmp_path / "sweep")
        assert "delta must be" in report.page.read_text()
        assert report.tables["paper"][1][0][1] == "exact"


def test_a_killed_experiment_goes_on_and_gives_the_same_numbers_with_any_workers(command, tmp_path):
    arguments = ["experiment=scenarios", "experiment.agents=[crisis,gflownet]", "experiment.scenarios=[shift]"]
    arguments += ["experiment.learner_seeds=2", "+experiment.options.gflownet.steps=20", "level=0.66", *QUICK]
    program = [Path(sys.executable).with_name("relational-evaluate"), *arguments, "experiment.workers=2"]
    board = tmp_path / "outputs" / "scenarios"
    with subprocess.Popen(program, cwd=tmp_path, start_new_session=True) as process:
        while process.poll() is None and len(list(board.rglob("results.json"))) < 3:
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    finished = {
        path: path.stat().st_mtime_ns for name in ("results.json", "checkpoint.pt") for path in board.rglob(name)
    }
    assert not (board / "report").exists()
    command("evaluate", *arguments, "experiment.workers=1", cwd=tmp_path)
    assert finished == {path: path.stat().st_mtime_ns for path in finished}

    summary = json.loads((board / "report" / "summary.json").read_text())
    assert [task["title"] for task in summary["tasks"]] == ["paper", "shift"]
    for task in summary["tasks"]:
        assert {entry["label"]: len(entry["replicates"]) for entry in task["entries"]} == {"crisis": 1, "gflownet": 2}
    carried = Results.load(board / "shift" / "gflownet" / "1")
    assert carried.checkpoint_hash == Results.load(board / "paper" / "gflownet" / "1").checkpoint_hash
    here = relational_agents.make("gflownet", steps=20, seed=1)
    assert evaluate(here, episodes=300, seed=1).episodes_hash == Results.load(board / "paper/gflownet/1").episodes_hash


def test_an_ablation_scores_each_value(command, tmp_path):
    arguments = ["experiment=beta", "experiment.values=[1,4]", "experiment.agents=[exact]", "experiment.workers=1"]
    command("evaluate", *arguments, "hydra.run.dir=run", *QUICK, cwd=tmp_path)
    (study,) = json.loads((tmp_path / "run" / "report" / "summary.json").read_text())["ablations"]
    for step, beta in zip(study["steps"], (1, 4), strict=True):
        expected = evaluate(relational_agents.make("exact", beta=beta), episodes=300)
        assert step["entries"][0]["helpfulness"] == pytest.approx(expected.helpfulness, abs=1e-5)


def test_a_full_disk_leaves_no_result_that_passes_for_whole(command, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    arguments = ["agent=deployed", "episodes=9000", "logger=none", "hydra.run.dir=run"]
    failed = command("evaluate", *arguments, cwd=tmp_path, ok=False, preexec_fn=small_disk)
    assert len(failed.stderr.splitlines()) == 1
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == [".hydra", ".lock", "evaluate.log"]


def test_a_wandb_failure_costs_no_result_and_simultaneous_runs_keep_apart(tmp_path):
    (tmp_path / "wandb.py").write_text("raise RuntimeError('no service')")
    program = [Path(sys.executable).with_name("relational-evaluate"), "episodes=30"]
    processes = [subprocess.Popen(program, cwd=tmp_path, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    assert all("W&B failed" in process.communicate()[1] and process.returncode == 0 for process in processes)
    assert len(list(tmp_path.rglob("results.json"))) == 2
