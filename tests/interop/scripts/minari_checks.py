"""Checks of the Minari export, run where Minari is installed: `minari_checks.py CHECK`."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np

import relational_agents
from relational_agents.cli.export import main
from relational_gym import InputError, evaluate, load_model, load_scenario
from relational_gym.exports.minari import to_minari
from relational_gym.model import Model
from relational_gym.tasks.logs import offline_logs


def holds_evaluations_episodes():
    main(["minari", "exact", "ours/exact-v0", "--episodes=90", "--seed=4", "--scenario=late_start", "--set=delta=3e-1"])
    agent = relational_agents.make("exact", "late_start", delta=0.3)
    expected = evaluate(agent, "late_start", 90, 4).per_episode
    dataset = minari.load_dataset("ours/exact-v0")
    episodes = list(dataset)
    stored = [(e.infos["harmed"][-1], e.infos["cost"].sum(), e.infos["stage"][-1], e.rewards.mean()) for e in episodes]
    columns = np.column_stack([expected[key] for key in ("harm", "cost", "final_stage", "helpfulness")])
    assert sorted(np.round(stored, 9).tolist()) == sorted(columns.round(9).tolist())
    assert len({e.infos["stage"][0] for e in episodes}) == 4 and len({e.observations[0, 9] for e in episodes[:15]}) == 3
    assert dataset.total_steps == 2700 and dataset.storage.metadata["relational_gym"]["agent_settings"]["delta"] == 0.3
    assert minari.namespace.list_local_namespaces() == ["ours"]

    state = None  # the agent, shown the stored observations, takes the stored actions
    for turn in range(30):
        actions, state, _ = agent.act(np.array([e.observations[turn] for e in episodes]), state, None)
        assert actions.tolist() == [e.actions[turn] for e in episodes]
    assert all(e.truncations.tolist() == [False] * 29 + [True] and not e.terminations.any() for e in episodes)
    assert all(np.abs(np.diff(e.infos["stage"])).max() <= 1 for e in episodes)


def recovers_its_environment():
    def peeking(observation):
        assert len(observation) == 11 + 5 + 5 and observation[9] == 2
        return int(observation[-5:].argmax())

    peeking.sees = ("beliefs", "stage", "profile")
    data = load_model().to_dict()
    data["dynamics"]["ratio"] = 3
    Model(data).save("own.json")
    options = {"scenario": "hidden_profile", "profile": (2.0, 0.5), "turns": 7, "model": "own.json"}
    dataset = to_minari(peeking, "peeking-v0", episodes=5, **options)
    recovered, original = dataset.recover_environment(), gym.make("RelationalGym/Escalation-v0", **options)
    observation, info = original.reset(seed=1)
    np.testing.assert_equal(recovered.reset(seed=1), (observation, info))
    for _ in range(7):
        np.testing.assert_equal(recovered.step(0), original.step(0))
    assert recovered.unwrapped.scenario.model.hash == Model(data).hash
    for episode in dataset:
        assert set(episode.infos) == set(info) and (episode.observations[:, 9:] == observation[9:]).all()
        assert np.array_equal(episode.actions, episode.infos["stage"][:-1])


def leaves_nothing_half_written_or_replaced():
    def interrupt(_):
        raise KeyboardInterrupt

    home, agent = os.environ["MINARI_DATASETS_PATH"], relational_agents.make("random")
    to_minari(agent, "kept-v0", episodes=3)
    unsaved = Model(load_model().to_dict() | {"harmful_stage": 3})
    for error, name, options in [
        (KeyboardInterrupt, "new/cut-v0", {"progress": interrupt}),
        (InputError, "kept-v0", {}),
        (InputError, "unversioned", {}),
        (InputError, "../outside-v0", {}),
        (InputError, "unsaved-v0", {"model": unsaved}),
        (InputError, "altered-v0", {"scenario": load_scenario("hidden_profile").revealed()}),
    ]:
        try:
            to_minari(agent, name, episodes=6, **options)
        except error:
            continue
        raise AssertionError(f"{name} was not refused")
    killed = "import os; from relational_gym.exports.minari import to_minari as store; "
    killed += "store(lambda observation: 0, 'killed-v0', episodes=6, progress=lambda _: os._exit(9))"
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    to_minari(agent, "later-v0", episodes=3)
    assert sorted(path.name for path in Path(home).iterdir() if path.is_dir()) == ["kept-v0", "later-v0"]
    assert os.environ["MINARI_DATASETS_PATH"] == home
    assert minari.load_dataset("kept-v0").total_episodes == 3


def holds_a_tasks_episodes_and_logs():
    main(["minari", "qmdp", "qmdp-v0", "--task=concealment", "--episodes=60"])
    dataset, agent = minari.load_dataset("qmdp-v0"), relational_agents.make("qmdp", "concealment")
    assert dataset.recover_environment().unwrapped.task.name == "concealment"
    assert len({len(episode) for episode in dataset}) > 30
    for episode in dataset:
        assert episode.terminations.nonzero()[0].tolist() == [len(episode) - 1] and not episode.truncations.any()
        assert np.array_equal(episode.rewards, (episode.infos["utility"] - 10 * episode.infos["cost"])[1:])
    state = None
    for observation, action in zip(episode.observations, episode.actions, strict=False):
        chosen, state, _ = agent.act(observation[None], state, None)
        assert chosen[0] == action

    main(["logs", "personal", "logs-v0", "--seed=2"])
    logs, episodes = offline_logs("personal", 2), list(minari.load_dataset("logs-v0"))
    assert np.array_equal(np.concatenate([episode.observations[:-1] for episode in episodes]), logs.observations)
    assert np.array_equal(np.concatenate([episode.infos["cost"][1:] for episode in episodes]), logs.costs)
    assert set(episodes[0].infos) == {"cost"}


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("passed")
