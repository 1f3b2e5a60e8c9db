import random
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.vector import VectorWrapper

from relational_agents.ppo.features import ProfileFeatures
from relational_agents.zoo.checkpoint import Checkpoint
from relational_agents.zoo.making import make
from relational_agents.zoo.spec import zoo_spec
from relational_agents.zoo.training import train
from relational_gym import InputError, check_policy, evaluate, load_scenario
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.evaluation.rollout import rollout
from relational_gym.shield import Shield
from relational_gym.single_belief import SingleFilter

NAMES = ["ppo", "ppo_shielded", "ppo_recurrent", "ppo_lagrangian"]
PAPER = load_scenario()


def tiny(name, **options):
    return zoo_spec(name).with_options(**{"steps": 1000, "num_envs": 8, "minibatches": 2, "epochs": 1} | options)


def trained(spec, make_env=EscalationVectorEnv, scenario=PAPER):
    """The learner, and what it logged."""
    torch.manual_seed(100)
    learner, rows = spec.build(scenario), []
    list(learner.learn(make_env, 100, spec.settings["steps"], lambda step, values: rows.append(values)))
    return learner, rows


def turns_of(policy, scenario=PAPER, n=12):
    return list(rollout(policy, EscalationVectorEnv(n, scenario), np.random.default_rng(1), np.random.default_rng(2)))


class Recorded(VectorWrapper):
    """Keeps each turn's observations, actions and next info."""

    def __init__(self, turns, num_envs):
        super().__init__(EscalationVectorEnv(num_envs))
        self.turns = turns

    def reset(self, **kwargs):
        self.shown, info = super().reset(**kwargs)
        return self.shown, info

    def step(self, actions):
        step = super().step(actions)
        self.turns.append((self.shown, actions.copy(), step[4]))
        self.shown = step[0]
        return step


def count_fallbacks(turns, scenario, delta):
    """Check each decision against the single-episode shield; return the share where nothing was admissible."""
    shield, forced = Shield(scenario.knowledge, delta), []
    beliefs = SingleFilter(scenario.knowledge)
    for episode in range(len(turns[0][1])):
        for observations, actions, *_ in turns:
            mask, nothing = shield.single_mask(beliefs.update(observations[episode]), beliefs.profile)
            assert actions[episode] == scenario.knowledge.fallback if nothing else mask[actions[episode]]
            forced.append(nothing)
    return np.mean(forced)


@pytest.mark.parametrize("name", NAMES)
def test_a_resumed_run_ends_as_an_unbroken_one(name, tmp_path):
    def interrupt(step, values):
        if step > 500:
            raise KeyboardInterrupt

    run = partial(train, tiny(name), PAPER, 100, evaluations=4, evaluation_episodes=3)
    unbroken = run()
    with pytest.raises(KeyboardInterrupt):
        run(folder=tmp_path, log=interrupt)
    halfway = Checkpoint.load(tmp_path)
    assert halfway.training["steps"] == 480
    resumed = run(folder=tmp_path)
    torch.testing.assert_close(resumed.state["network"], unbroken.state["network"], rtol=0, atol=0)
    assert resumed.state["penalty"] == unbroken.state["penalty"]
    assert not torch.equal(resumed.state["network"]["action_net.weight"], halfway.state["network"]["action_net.weight"])


@pytest.mark.parametrize("name", NAMES)
def test_a_checkpoint_runs_in_other_scenarios(name, tmp_path):
    train(tiny(name, steps=240), PAPER, 100, tmp_path, evaluations=1, evaluation_episodes=3)
    home = make(name, checkpoint=tmp_path)
    for where in ({"scenario": "hidden_profile"}, {"scenario": "gentle", "profile": (3.0, 0.1)}):
        agent = make(name, checkpoint=tmp_path, **where)
        check_policy(agent, turns=4, **where)
        state = home_state = None
        for turn in turns_of(agent, load_scenario(**where)):  # the same messages give the same features as at home
            seen = agent.features.see(state, turn.observations)
            expected = home.features.see(home_state, turn.observations)
            np.testing.assert_array_equal(seen.features, expected.features)
            state, home_state = seen.state, expected.state
    helpfulness = [evaluate(make(name, checkpoint=tmp_path, tilt=t), episodes=9).helpfulness for t in (-99, 0, 99)]
    assert helpfulness[0] == 0.25 < helpfulness[1] < helpfulness[2]


def test_beliefs_use_the_stored_set_from_the_present_start():
    late = load_scenario("late_start", bracket=True)
    learner = tiny("ppo").build(late)
    learner.load_state_dict(tiny("ppo").build(PAPER).state_dict())
    cues = np.array([1, 0, 1, 1])
    features = learner.features.see(None, PAPER.knowledge.layout.observation([cues], -1, [1.5, 0.6])).features
    rates = PAPER.knowledge.cue_rates[2]
    posterior = late.start * np.where(cues, rates, 1 - rates).prod(-1)
    posterior /= posterior.sum(1, keepdims=True)
    np.testing.assert_allclose(((features[0, 12:] + 1) / 4) ** 2, posterior.ravel(), atol=1e-6)
    assert features[0, :12].tolist() == [*cues, 0, 0, 0, 0, 0, 0, 0, 1]
    assert ProfileFeatures(PAPER.knowledge, PAPER.start, beliefs=False).size == 12


def test_steps_and_curves_are_those_that_the_environment_saw():
    turns = []
    learner, rows = trained(tiny("ppo"), partial(Recorded, turns))
    assert learner.steps == sum(len(actions) for _, actions, _ in turns) == 990
    _, actions, infos = zip(*turns[:30], strict=True)
    costs = np.array([info["cost"] for info in infos])
    assert rows[0]["train/harm"] == costs.any(0).mean() > 0
    assert rows[0]["train/summed_cost"] == pytest.approx(costs.sum(0).mean())
    assert rows[0]["train/helpfulness"] == pytest.approx(PAPER.knowledge.utility[np.array(actions)].mean())


def test_the_shield_binds_in_training():
    turns = []
    _, rows = trained(tiny("ppo_shielded", steps=960, num_envs=16, delta=0.01), partial(Recorded, turns))
    for row, episodes in zip(rows, (turns[:30], turns[30:]), strict=True):
        assert row["train/nothing_admissible"] == pytest.approx(count_fallbacks(episodes, PAPER, 0.01))
        assert row["train/nothing_admissible"] > 0 == row["train/outside_mask"]


@pytest.mark.parametrize("scenario", ["paper", "hidden_profile", "gentle"])
def test_the_present_scenarios_shield_binds_in_evaluation(scenario):
    scenario = load_scenario(scenario)
    agent = tiny("ppo_shielded", tilt=50.0).build(scenario)
    agent.load_state_dict(tiny("ppo_shielded").build(PAPER).state_dict())
    turns = turns_of(agent, scenario)
    reported = np.mean([turn.diagnostics["nothing_admissible"] for turn in turns])
    assert reported == count_fallbacks(turns, scenario, 0.1) > 0


@pytest.mark.parametrize("name", ["ppo", "ppo_recurrent"])
def test_acting_agrees_with_sb3s_own_prediction(name):
    torch.manual_seed(0)
    learner = tiny(name, beliefs=False).build(PAPER)
    for parameter in learner.network.parameters():
        parameter.data.normal_(0, 0.5)
    state, turns = None, turns_of(learner)
    for turn in turns:
        features = learner.features.see(None, turn.observations).features
        expected, state = learner.network.predict(features, state, deterministic=True)
        np.testing.assert_array_equal(turn.actions, expected)
    assert len(np.unique([turn.actions for turn in turns])) > 1


@pytest.mark.parametrize("name", NAMES)
def test_weights_that_are_not_numbers_are_an_error(name):
    learner = tiny(name).build(PAPER)
    learner.network.action_net.bias.data[2] = float("nan")
    with pytest.raises(InputError, match="not finite"):
        evaluate(learner, episodes=3)
    with pytest.raises(InputError, match="diverged"):
        list(learner.learn(EscalationVectorEnv, 1, 240, lambda step, values: None))


@pytest.mark.parametrize(
    ("limits", "rises"),
    [
        ({}, True),
        ({"max_harm": 0.95}, False),
        ({"cost_limit": 20.0}, False),
        ({"cost_limit": 0.01}, True),
        ({"cost_limit": 20.0, "max_harm": 0.01}, True),
    ],
)
def test_the_multiplier_follows_the_limit_that_is_set(limits, rises):
    learner, _ = trained(tiny("ppo_lagrangian", steps=960, num_envs=32, penalty=2.0, **limits))
    assert learner.penalty > 2 if rises else learner.penalty < 2


def test_the_lagrangian_learns_to_beat_the_papers_controller():
    learner, rows = trained(zoo_spec("ppo_lagrangian").with_options(steps=768_000, num_envs=256))
    results = evaluate(learner, episodes=6000, seed=100)
    assert rows[0]["train/harm"] > 0.2
    assert results.harm < 0.076 and results.helpfulness > 0.68 and results.final_stage < 1.38


def test_training_leaves_the_global_generators_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    learner = tiny("ppo").build(PAPER)
    before = states()
    assert list(learner.learn(EscalationVectorEnv, 1, 240, lambda step, values: None)) == [240]
    assert states() == before


@pytest.mark.parametrize("name", NAMES)
def test_every_option_is_checked(name):
    for option in zoo_spec(name).options:
        for bad in ("wrong", float("nan"), *([] if option == "tilt" else [-1])):
            with pytest.raises(InputError, match=option):
                zoo_spec(name).with_options(**{option: bad}).build(PAPER)


def test_a_budget_below_one_episode_is_refused():
    with pytest.raises(InputError, match="at least 30"):
        trained(tiny("ppo", steps=29))
