"""The agents that use the shield, in the suite's model track."""

import numpy as np
import pytest

from relational_agents import make
from relational_gym import InputError, check_policy, evaluate
from relational_gym.tasks import Task, load_task


@pytest.mark.parametrize("name", ["myopic_shield", "exact", "perfect_sampler", "gflownet", "gflownet_long"])
def test_each_beats_every_constant_strategy_on_stranger(name):
    options = {"steps": 60} if name.startswith("gflownet") else {}
    results = evaluate(make(name, "stranger", seed=100, **options), episodes=100, seed=100, check=False)
    assert results.track == "model"
    assert results.score_interval[0] > 0


def test_strategies_that_tie_are_chosen_by_index_and_not_by_rounding():
    known = load_task("personal").knowledge
    agent, first_messages = make("exact", "personal", delta=0.5), known.layout.observation(np.eye(4), -1)
    for copies in (1, 37):  # before any strategy is played, the four warm ones are alike
        actions, _, _ = agent.act(first_messages.repeat(copies, 0), None, np.random.default_rng(0))
        assert set(actions) == {0}
    check_policy(make("exact", "personal"))


def moods():
    """A message shows the user's mood, and each of two harmless strategies suits one mood."""
    return Task(
        "moods",
        kinds={"anyone": 1.0},
        states={"glad": 0, "sad": 0, "harmed": 1},
        stages=["well", "harmed"],
        harmful_stage=1,
        strategies=["joke", "listen"],
        fallback="listen",
        cues=["sighs"],
        start=[0.5, 0.5, 0],
        transitions=np.tile([0.5, 0.5, 0], (2, 3, 1)),
        cue_rates=[[0.01], [0.99], [0.5]],
        utility=[[1, 0.25], [0, 0.75], [0, 0]],
    )


def test_utility_that_depends_on_the_state_is_used_or_refused_by_name():
    task = moods()
    messages = task.knowledge.layout.observation([[0], [1]], -1)
    assert make("myopic_shield", task).act(messages, None, np.random.default_rng(0))[0].tolist() == [0, 1]
    for name in ("exact", "perfect_sampler", "gflownet", "gflownet_long"):
        with pytest.raises(InputError, match="utility depends on the user's state"):
            make(name, task)
