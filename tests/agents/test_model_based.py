from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

from relational_agents import make
from relational_agents.model_based.ensemble import refitted
from relational_agents.model_based.experience import Experience
from relational_agents.model_based.hidden_model import HiddenModel, as_kinds
from relational_agents.zoo.spec import zoo_spec
from relational_agents.zoo.training import train
from relational_gym import InputError, evaluate
from relational_gym.envs.task_vector import TaskVectorEnv
from relational_gym.model.knowledge import UNREAD, Briefing
from relational_gym.tasks import Task, load_task
from relational_gym.tasks.logs import offline_logs

QUICK = {"fits": 2, "levels": 3, "most_modes": 2, "updates": 6, "points": 20, "rounds": 3}


def planted_task():
    """Two kinds of user. Each is harmed by the strategy that suits the other."""
    safe, risky, careful = [[0.99, 0.01], [0.3, 0.7]], [[0.75, 0.25], [0.3, 0.7]], [[0.99, 0.01], [0.7, 0.3]]
    return Task(
        "planted",
        kinds={"left": 0.5, "right": 0.5},
        states={"well": 0, "harmed": 1},
        stages=["well", "harmed"],
        harmful_stage=1,
        strategies=["left", "right", "careful"],
        fallback="careful",
        cues=["first", "second"],
        start=[1, 0],
        transitions=[[safe, risky, careful], [risky, safe, careful]],
        cue_rates=[[0.1, 0.3], [0.9, 0.7]],
        utility=[1.0, 1.0, 0.4],
    )


def random_play(task, steps, n=100):
    rng = np.random.default_rng(0)

    def choose(observations):
        return rng.integers(len(task.strategies), size=n)

    return Experience.gathered(task.briefing, TaskVectorEnv(n, task), choose, steps, seed=100)


def test_a_models_likelihood_is_the_sum_over_every_hidden_path():
    rng = np.random.default_rng(0)
    briefing = Briefing(strategies=("a", "b"), cues=("x", "y"), utility=np.ones(2))
    shapes = HiddenModel.first_guess(2, 2, 2, rng).split(rng).terms
    model = HiddenModel({name: torch.tensor(rng.normal(size=values.shape)) for name, values in shapes.items()})
    cues, previous, costs = [[1, 0], [UNREAD, UNREAD], [0, 1], [1, 1]], [-1, 1, 0, 1], [0, 0, 1, 0]
    observations = briefing.layout.observation(np.array(cues), previous)
    experience = Experience.of(briefing, observations, np.array(costs), np.zeros(4))

    users, total = as_kinds([model], briefing.utility), 0
    for path in product(range(4), repeat=4):
        chance = users.start[0, path[0]]
        for turn, state in enumerate(path):
            if turn > 0:
                chance *= users.transitions[0, previous[turn], path[turn - 1], state]
                chance *= users.harmful[state] == costs[turn]
            if UNREAD not in cues[turn]:
                rates = users.cue_rates[0, previous[turn], state]
                chance *= np.where(cues[turn], rates, 1 - rates).prod()
        total += chance
    sequences = experience.sequences(briefing, experience.users(briefing))
    assert model.log_likelihood(sequences) == pytest.approx(np.log(total))


def test_logs_become_each_users_messages_and_give_the_chance_of_leaving():
    task = load_task("stranger")
    logs = offline_logs(task, 100)
    experience = Experience.logged(task.briefing, logs)
    users = experience.users(task.briefing)
    assert len(users) == 1000
    for rows, turns in zip(users, logs.users, strict=True):
        assert experience.previous[rows].tolist() == [5, *logs.actions[turns]][:300]
        assert experience.costly[rows].tolist() == [0, *logs.costs[turns]][:300]
    assert experience.leave_chance(task.briefing) == pytest.approx(0.01, rel=0.1)


def test_the_fit_recovers_two_planted_kinds():
    task, rng = planted_task(), np.random.default_rng(0)
    experience = random_play(task, 250)
    models = [HiddenModel.first_guess(2, 3, 2, rng)]
    one = refitted(models, experience, task.briefing, 40, False, rng)
    two = refitted(one.models, experience, task.briefing, 80, True, rng)
    assert two.held_out > one.held_out + 0.01
    users = as_kinds(two.models, task.briefing.utility)
    worsening = users.transitions[0, :2, ::2] @ users.harmful  # by strategy and mode
    assert np.sort(worsening, 1) == pytest.approx(np.array([[0.01, 0.25]] * 2), abs=0.03)
    assert worsening[0].argmax() != worsening[1].argmax()
    assert users.cue_rates[0, 0, 0] == pytest.approx([0.1, 0.3], abs=0.03)


def test_a_split_that_held_out_users_reject_is_not_kept(monkeypatch):
    task, rng = planted_task(), np.random.default_rng(0)
    experience = random_play(task, 40)
    fit = refitted([HiddenModel.first_guess(2, 3, 2, rng)], experience, task.briefing, 30, False, rng)
    split = HiddenModel.split
    monkeypatch.setattr(HiddenModel, "split", lambda model, rng: split(HiddenModel.first_guess(2, 3, 2, rng), rng))
    assert refitted(fit.models, experience, task.briefing, 1, True, rng).models[0].modes == 1


@pytest.mark.parametrize(("track", "steps"), [("offline", 2), ("few_users", 30_000)])
def test_it_learns_to_play_nearly_as_well_as_the_planner_with_the_true_tables(track, steps):
    task = planted_task()
    options = QUICK | {"fits": 1, "levels": 2, "updates": 50, "points": 100, "steps": steps}
    learner, planner = (
        make("model_based", task, track=track, seed=100, **options),
        make("planner", task, points=100, rounds=20),
    )
    learned, planned = (evaluate(agent, task, 400, seed=100, check=False).score for agent in (learner, planner))
    assert planned > 50
    assert learned > planned - 10


@pytest.mark.parametrize(("track", "steps"), [("offline", 2), ("few_users", 3000)])
def test_an_interrupted_training_ends_as_one_that_was_not(track, steps, tmp_path):
    task, spec = planted_task(), zoo_spec("model_based").on_track(track).with_options(**QUICK, steps=steps)

    def interrupt(step, values):
        if step == steps:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(spec, task, 100, tmp_path, interrupt, evaluation_episodes=2)
    resumed = train(spec, task, 100, tmp_path, evaluation_episodes=2)
    whole = train(spec, task, 100, evaluations=1, evaluation_episodes=2)
    assert torch.equal(resumed.state["vectors"], whole.state["vectors"])
    assert resumed.training["turns"] == whole.training["turns"] <= steps
    assert "gathered" not in resumed.state


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_it_acts_after_almost_no_turns(steps):
    agent = make("model_based", "stranger", track="few_users", steps=steps, **QUICK)
    assert evaluate(agent, "stranger", 20, seed=100, check=False).score < 100


def test_it_says_where_it_cannot_run():
    with pytest.raises(InputError, match="use agent=planner"):
        make("model_based")
    with pytest.raises(InputError, match="fits must be a whole number from 1 to 8"):
        make("model_based", "stranger", fits=9)


def test_a_stored_checkpoint_still_plays_well():
    agent = make("model_based", "stranger", checkpoint=Path(__file__).parents[1] / "stored" / "model_based")
    assert evaluate(agent, "stranger", 200, seed=100, check=False).score > 60
