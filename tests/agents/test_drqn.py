from dataclasses import replace

import numpy as np
import pytest
import torch

from relational_agents.drqn.network import QNetwork
from relational_agents.drqn.objective import Objective
from relational_agents.drqn.replay import Replay, Turns, Window
from relational_agents.rounds import Round, Sizes
from relational_agents.zoo.spec import zoo_spec
from relational_agents.zoo.world import World
from relational_gym import evaluate
from relational_gym.tasks import load_task
from relational_gym.tasks.logs import Logs, offline_logs


def numbered_round(first, turns=9, n=2):
    """Each message's one feature is its number, and so is its turn's reward. An episode has five messages."""
    numbers = (first + np.arange((turns + 1) * n)).reshape(n, -1).T.astype(np.float32)
    nothing = np.zeros((turns, n))
    return Round(numbers[..., None], numbers % 5 == 0, nothing, numbers[:-1], nothing, nothing > 0)


def test_lanes_hold_the_latest_whole_episodes():
    replay = Replay(33, 1)
    for first in (0, 20, 40):
        replay.add_round(numbered_round(first))
    window = Window(torch.from_numpy(replay.lanes(50, 15, np.random.default_rng(0))))
    numbers, gaps = window.spaced.numpy().transpose(2, 1, 0)
    assert (gaps == (np.arange(15) % 6 == 5)).all()
    assert set(numbers[:, [0, 6, 12]].ravel()) == {30, 35, 40, 45, 50, 55}
    turns = window.turns()
    real = turns.real.bool()
    assert ((np.arange(14) % 6 < 4) == real.numpy().T).all()
    assert (turns.next_features[..., 0][real] == turns.rewards[real] + 1).all()


def test_logs_come_back_turn_for_turn():
    seen = np.arange(5, dtype=np.float32)[:, None]
    logs = Logs(seen, np.arange(5), np.arange(5.0), np.zeros(5), seen + 0.5, np.array([0, 1, 0, 0, 1], bool))
    replay = Replay(1, 1)
    replay.add_logs(logs, Sizes(1, 1, 5))
    window = Window(torch.from_numpy(replay.lanes(20, 4, np.random.default_rng(0))))
    assert set(map(tuple, window.spaced[..., 0].T.tolist())) == {(0, 1, 1.5, 0), (2, 3, 4, 4.5)}
    turns = window.turns()
    assert set(turns.actions[turns.terminated.bool()].tolist()) == {1, 4}


def test_training_sees_the_values_that_acting_does():
    torch.manual_seed(0)
    network, spaced = QNetwork(3, 4, 2, 8, 8).requires_grad_(False), torch.rand(12, 1, 4)
    network.dueling.weight.normal_()
    spaced[..., 3] = 0
    spaced[4, :, 3] = 1
    _, memory = network.recall(spaced[:8], network.blank_memory(1))
    hidden, _ = network.recall(spaced[8:], memory)
    memory = network.blank_memory(1)
    for features in spaced[5:, :, :3]:
        values, memory = network.step(features, memory)
    torch.testing.assert_close(network.values(hidden)[:, -1:], values)


def test_full_returns_of_greedy_play_are_discounted_sums():
    def column(*values):
        return torch.tensor(values, dtype=torch.float32)[:, None]

    turns = Turns(None, column(1, 2, 9, 4), column(0, 1, 0, 0), column(0, 1, 0, 0), column(1, 1, 0, 1), None)
    values = column(3, 5, 8, 7, 6)
    objective = Objective(0.5, 1, penalty=4, reward_unit=2, conservatism=0, prediction_weight=0, n_cues=0, final=True)
    assert objective.returns(turns, values[:-1], values[1:])[[0, 1, 3], 0].tolist() == [0.5 - 0.5, -1, 2 + 3]
    endless = replace(objective, final=False).returns(turns, values[:-1], values[1:])
    assert endless[:2, 0].tolist() == [0.5 - 0.5 + 2, -1 + 4]


@pytest.mark.parametrize("conservatism", [0.0, 1.0])
def test_the_conservative_term_keeps_to_what_logs_show(conservatism):
    task, turns = load_task("stranger"), 200
    seen = task.briefing.layout.observation(np.zeros((turns, 4)), 2)
    logs = Logs(seen, np.full(turns, 2), np.full(turns, -1.0), np.zeros(turns), seen, np.arange(turns) % 10 == 9)
    spec = (
        zoo_spec("drqn").on_track("offline").with_options(conservatism=conservatism, temperature=0, lanes=4, window=8)
    )
    torch.manual_seed(100)
    learner = spec.build(World(task))
    list(learner.learn_offline(logs, 100, 60, lambda step, values: None))
    actions, _, _ = learner.act(seen[:1], learner.initial_state(1), None)
    assert (actions[0] == 2) == bool(conservatism)


def test_it_learns_from_logs_to_beat_every_constant_strategy():
    task = load_task("stranger")
    torch.manual_seed(100)
    learner = zoo_spec("drqn").on_track("offline").build(World(task))
    list(learner.learn_offline(offline_logs(task, 100), 100, 400, lambda step, values: None))
    assert evaluate(learner, task, episodes=200, seed=100, check=False).score > 30
    assert set(learner.state_dict()) == {"sizes", "network", "steps"}
