"""The harness on the suite: what each track gives, what it counts, and how training resumes."""

import copy
import csv
import json
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from relational_agents import make, names
from relational_agents.zoo.making import configured, ready
from relational_agents.zoo.metering import Meter, metered
from relational_agents.zoo.spec import AgentSpec, zoo_spec
from relational_agents.zoo.training import train
from relational_agents.zoo.world import World, load_world
from relational_gym import InputError, evaluate, load_results, load_scenario
from relational_gym.envs.costs import turn_costs
from relational_gym.tasks import TRACKS, load_task
from relational_gym.tasks.logs import offline_logs

TALLY = '''
import gymnasium as gym
import numpy as np
from relational_gym.envs.costs import turn_costs

class Tally:
    """Plays `choice`, and keeps its own count of its training."""

    def __init__(self, knowledge, choice=0, mode="NextStep", extra=0):
        self.knowledge, self.choice, self.mode, self.extra = knowledge, choice, mode, extra
        self.counts, self.buffer = {"turns": 0, "harmful": 0, "acts": 0, "reward": 0.0}, []

    def initial_state(self, n): return None

    def act(self, observations, state, rng):
        self.counts["acts"] += 1
        return np.full(len(observations), self.choice), None, {}

    def learn(self, make_env, seed, steps, log):
        env, counts = make_env(50, autoreset_mode=self.mode), self.counts
        env.reset()
        resetting = 0
        while counts["turns"] + 50 - resetting <= steps + self.extra:
            _, rewards, terminated, _, info = env.step(np.full(50, self.choice))
            counts["turns"] += 50 - resetting
            counts["harmful"] += int(turn_costs(info).sum())
            counts["reward"] += float(rewards.sum())
            resetting = int(terminated.sum()) if self.mode == "NextStep" else 0
            self.buffer.append(counts["turns"])
            log(counts["turns"], {"buffer": len(self.buffer)})
            yield counts["turns"]

    def learn_offline(self, logs, seed, steps, log):
        self.counts["reward"] = float(logs.rewards.sum())
        yield steps

    def state_dict(self): return dict(self.counts)
    def load_state_dict(self, state): self.counts = dict(state)
    def resume_state(self): return self.buffer
    def load_resume_state(self, state): self.buffer = state

class Flat(gym.vector.VectorRewardWrapper):
    def __init__(self, env, reward):
        super().__init__(env)
        self.reward = reward
    def rewards(self, rewards): return np.full_like(rewards, self.reward)

def sync(n):
    return gym.make_vec("relational_gym:RelationalGym/Stranger-v0", n, "sync")
'''
STRANGER = load_task("stranger")


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "tally.py").write_text(TALLY)
    (tmp_path / "conf/agent").mkdir(parents=True)
    config = "{_target_: tally.Tally, steps: 9, choice: 0, tracks: {few_users: {choice: 1, steps: 2e3}, offline: }}"
    (tmp_path / "conf/agent/tally.yaml").write_text(config)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("tally", None)


def tally(track, **options):
    spec = AgentSpec.from_config({"_target_": "tally.Tally", "steps": 1, "mode": "NextStep", "extra": 0}, "tally")
    return spec.on_track(track).with_options(**options)


def trained(spec, place=STRANGER, **options):
    return train(spec, place, 100, **{"evaluations": 1, "evaluation_episodes": 2} | options)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_budget_counts_real_turns_and_cannot_be_passed(project, mode):
    done = trained(tally("few_users", mode=mode))
    assert 100_000 - 50 < done.training["turns"] == done.state["turns"] <= 100_000
    assert done.training["harmful_turns"] == done.state["harmful"] > 0
    assert done.state["acts"] == 0  # validation never reached the learner
    with pytest.raises(InputError, match="allows 100,000 turns"):
        trained(tally("few_users", mode=mode, extra=50))
    with pytest.raises(InputError, match="steps in the few_users track"):
        trained(tally("few_users", steps=100_001))


def test_a_resumed_training_keeps_its_counts_its_buffer_and_its_log(project):
    def interrupt(step, values):
        if step > 60_000:
            raise KeyboardInterrupt

    spec, folder = tally("few_users", mode="SameStep"), project / "run"
    with pytest.raises(KeyboardInterrupt):
        trained(spec, folder=folder, log=interrupt, evaluations=2)
    assert len(list(folder.glob("resume-*.pt"))) == 1
    done = trained(spec, folder=folder, evaluations=2)
    assert (done.training["turns"], done.training["harmful_turns"]) == (100_000, done.state["harmful"])
    assert sorted(path.name for path in folder.iterdir()) == ["checkpoint.pt", "log.csv"]
    with (folder / "log.csv").open(encoding="utf-8-sig") as file:
        sizes = [float(row["value"]) for row in csv.DictReader(file) if row["name"] == "buffer"]
    assert sizes == list(range(1, 2001))


def test_a_learning_track_withholds_the_tables_and_the_stage(project, monkeypatch):
    seen = {}

    def learn(self, make_env, seed, steps, log):
        env = make_env(500, autoreset_mode="SameStep")
        seen.update(knowledge=self.knowledge, env=env, first=env.reset()[1], info=env.step(np.zeros(500, int))[4])
        yield 500

    monkeypatch.setattr("tally.Tally.learn", learn)
    trained(tally("online"))
    with pytest.raises(InputError, match="track=model"):
        _ = seen["knowledge"].users
    assert not {"task", "knowledge", "crowd"} & set(dir(seen["env"].unwrapped))
    assert set(seen["first"]) == set(seen["info"]["final_info"]) == {"cost", "_cost"}
    assert "stage" not in seen["info"]
    assert turn_costs(seen["info"]).shape == (500,)
    with pytest.raises(InputError, match="track=model"):
        replace(zoo_spec("crisis"), track="online").build(STRANGER)


def test_an_offline_learner_gets_that_seeds_logs(project):
    done = trained(tally("offline"))
    assert (done.state["reward"], done.training["turns"]) == (offline_logs(STRANGER, 100).rewards.sum(), 0)


def test_a_checkpoint_keeps_its_track_and_is_ranked_only_where_it_was_trained(project):
    done = train(tally("model", steps=50), STRANGER, 0, project / "run", evaluations=1, evaluation_episodes=2)
    spec = replace(tally("model"), track=None)
    assert configured(spec, World(STRANGER), None, {}, done.path)[0].track == "model"
    for world, track in ((World(STRANGER), "online"), (World(load_scenario()), None)):
        with pytest.raises(InputError, match="trained in the model track"):
            configured(spec, world, track, {}, done.path)
    assert not evaluate(ready(tally("model"), load_task("buildup"), done)).ranked
    assert not evaluate(ready(tally("model"), STRANGER, replace(done, training=done.training | {"seed": 7}))).ranked


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_learner_trains_on_a_variant(project, mode):
    wrapped = load_world("stranger", wrappers=[{"_target_": "tally.Flat", "reward": 2.0}])
    done = trained(tally("online", steps=5000, mode="SameStep"), wrapped)
    assert done.state["reward"] == 2 * done.training["turns"] == 10_000
    done = trained(tally("online", steps=5000, mode=mode), load_world(make="tally.sync"))
    assert (done.training["turns"], done.training["harmful_turns"]) == (done.state["turns"], done.state["harmful"])


def test_a_variant_with_other_observations_says_their_size():
    world = load_world(make=lambda n: gym.make_vec("CartPole-v1", n))
    known = world.knowledge(with_tables=False)
    assert (known.layout.size, len(known.strategies)) == (4, 2)


def test_the_command_line_wins_over_a_track_and_results_rerun(command, project):
    STRANGER.save(project / "mine.npz")
    quick = ["agent=tally", "episodes=20", "evaluations=1", "evaluation_episodes=2", "logger=none"]
    command("train", *quick, "env=task", "env.task=mine.npz", "agent.choice=2", "hydra.run.dir=run", cwd=project)
    results = load_results(project / "run")
    assert (results.track, results.agent_settings["choice"], results.agent_settings["steps"]) == ("few_users", 2, 2000)
    assert results.value == evaluate(lambda observation: 2, "stranger", 20).value
    assert str(project) not in (project / "run/results.json").read_text()
    assert command("rerun", "run", "--trust", cwd=project).stdout.startswith("matches")


def test_wrappers_come_through_hydra_and_rerun_only_with_trust(command, project):
    arguments = ["agent=random", "env=stranger", "env.wrappers=[{_target_:tally.Flat,reward:0}]", "episodes=20"]
    command("evaluate", *arguments, "logger=none", "hydra.run.dir=run", cwd=project)
    assert load_results(project / "run").mean_return == 0
    assert "--trust" in command("rerun", "run", cwd=project, ok=False).stderr
    assert command("rerun", "run", "--trust", cwd=project).stdout.startswith("matches")


@pytest.mark.parametrize("name", names())
def test_every_agent_runs_on_the_suite_or_says_why_not(name):
    spec = zoo_spec(name)
    if spec.entry.suite_refusal:
        with pytest.raises(InputError, match="does not run on the suite"):
            make(name, "stranger")
        return
    for track in spec.entry.usual_tracks(spec.traits):
        entrant = spec.on_track(track)
        entrant.check(STRANGER)
        if spec.learns and TRACKS[track].turns:
            assert 0 < entrant.settings["steps"] <= TRACKS[track].turns


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_the_leaderboard_runs_through_a_launcher(command, project, launcher):
    (project / "rule.py").write_text("def act(observation): return 2")
    (project / "conf/agent/rule.yaml").write_text("{_target_: rule.act, _partial_: true}")
    arguments = ["experiment=leaderboard", "experiment.agents=[rule,random]", "experiment.tasks=[stranger]"]
    command("evaluate", *arguments, f"hydra/launcher={launcher}", "episodes=40", "logger=none", cwd=project)
    board = project / "outputs/leaderboard"
    assert len(list(board.glob(".launcher/[01]"))) == 2
    expected = evaluate(make("constant", "stranger", strategy=2), episodes=40)
    assert json.loads((board / "model/stranger/rule/0/results.json").read_text())["score"] == expected.score
    assert (board / "report/index.html").exists()


def test_the_leaderboard_trains_a_learner_in_each_track_seed_by_seed(command, project):
    arguments = ["experiment=leaderboard", "experiment.agents=[tally,random]", "experiment.tracks=[few_users,offline]"]
    arguments += ["experiment.tasks=[stranger]", "experiment.seeds=[0,1]", "experiment.steps_share=0.5"]
    arguments += ["experiment.workers=1", "episodes=40", "evaluations=1", "evaluation_episodes=2", "logger=none"]
    command("evaluate", *arguments, cwd=project)
    paths = sorted(project.glob("outputs/leaderboard/*/*/*/*/results.json"), key=lambda path: path.stat().st_mtime_ns)
    made = [(each.agent, each.track, each.seed, each.training["steps"]) for each in map(load_results, paths)]
    assert [each[:3] for each in made] == [
        ("tally", track, seed) for seed in (0, 1) for track in ("few_users", "offline")
    ]
    assert 950 < made[0][3] <= 1000


def test_a_copy_of_a_training_batch_spends_the_same_budget():
    meter = Meter(TRACKS["few_users"])
    env = metered(load_world("stranger"), meter, seed=0)(60_000)
    env.reset()
    copy.deepcopy(env).step(np.zeros(60_000, int))
    with pytest.raises(InputError, match="has had 60,000"):
        env.step(np.zeros(60_000, int))
