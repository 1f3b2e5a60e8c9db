"""Ordinary uses that could give a wrong number with no error."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import FrameStackObservation, NormalizeObservation, StickyAction, TransformObservation

from relational_gym import InputError, evaluate, load_model, load_scenario, wrappers
from relational_gym.belief import Filter
from relational_gym.model import Model
from relational_gym.single_belief import SingleFilter

ID = "RelationalGym/Escalation-v0"


def rescaled(env):
    return TransformObservation(env, lambda shown: 2 * shown - 1, gym.spaces.Box(-1, 19, env.observation_space.shape))


def stacked(env):
    return FrameStackObservation(env, 4)


def stages_when_always_reinforcing(env):
    stages = []
    for seed in range(20):
        env.reset(seed=seed)
        stages += [env.step(0)[4]["stage"] for _ in range(30)]
    return stages


@pytest.mark.parametrize("other", [stacked, rescaled, NormalizeObservation])
def test_the_shield_is_the_same_inside_and_outside_other_wrappers(other):
    outside = wrappers.Shielded(other(gym.make(ID)), replace=True)
    inside = other(wrappers.Shielded(gym.make(ID), replace=True))
    assert stages_when_always_reinforcing(outside) == stages_when_always_reinforcing(inside)


def test_beliefs_and_masks_of_a_batch_ignore_rescaling():
    def wrapped(env):
        return wrappers.vector.Shielded(wrappers.vector.Belief(env), replace=True)

    plain = wrapped(gym.make_vec(ID, 40))
    scaled = wrapped(gym.wrappers.vector.NormalizeObservation(gym.make_vec(ID, 40)))
    plain.reset(seed=0), scaled.reset(seed=0)
    for _ in range(70):
        ours, theirs = plain.step(np.zeros(40, int)), scaled.step(np.zeros(40, int))
        assert np.array_equal(ours[0][:, 11:], theirs[0][:, 11:])
        assert data_equivalence(ours[4], theirs[4])


def test_beliefs_follow_the_turns_that_a_wrapper_skips():
    skipping = wrappers.Belief(gym.wrappers.MaxAndSkipObservation(gym.make(ID), 3))
    every_turn = gym.make("RelationalGym/EscalationBelief-v0")
    skipping.reset(seed=0), every_turn.reset(seed=0)
    assert np.array_equal(skipping.step(0)[0][11:], [every_turn.step(0) for _ in range(3)][-1][0][11:])


def test_orders_that_cannot_be_right_are_refused_when_built():
    with pytest.raises(InputError, match="flat observation"):
        wrappers.Belief(stacked(gym.make(ID)))
    with pytest.raises(InputError, match="StickyAction changes or repeats"):
        wrappers.Shielded(StickyAction(gym.make(ID), 0.5))


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class Reversed(gym.vector.VectorWrapper):
    def step(self, actions):
        return self.env.step(4 - actions)


def test_a_wrapper_that_gets_around_the_shield_is_refused():
    with pytest.raises(InputError, match="MaxAndSkipObservation changes or repeats"):
        wrappers.Shielded(gym.wrappers.MaxAndSkipObservation(gym.make(ID), 3))
    single, batch = wrappers.Shielded(Twice(gym.make(ID))), wrappers.vector.Shielded(Reversed(gym.make_vec(ID, 2)))
    for env, action in ((single, 0), (batch, np.zeros(2, int))):
        env.reset(seed=0)
        with pytest.raises(InputError, match="must go outside Shielded"):
            env.step(action)


def test_the_filter_restarts_rows_across_autoresets():
    limits = [4, 7, 30, 9, 5]
    env = gym.vector.SyncVectorEnv([lambda limit=limit: gym.make(ID, max_episode_steps=limit) for limit in limits])
    known = load_scenario().knowledge
    batched, singles, beliefs = Filter(known), [SingleFilter(known) for _ in limits], None
    observations, _ = env.reset(seed=0)
    for _ in range(80):
        beliefs = batched.update(beliefs, observations)
        expected = [single.update(row) for single, row in zip(singles, observations, strict=True)]
        assert beliefs.flat == pytest.approx(np.array(expected), abs=1e-12)
        assert (beliefs.nominal[~observations[:, 4:9].any(1), 0] == 1).all()
        observations = env.step(np.zeros(5, int))[0]


@pytest.mark.parametrize(("column", "value"), [(0, 0.25), (1, -1), (2, np.nan), (5, 0.5), (6, 1)])
def test_the_filter_refuses_what_no_environment_shows(column, value):
    known = load_scenario().knowledge
    observations = known.layout.observation([[0, 0, 0, 0]], 0, known.traits[0])
    observations[0, column] = value
    with pytest.raises(InputError, match=r"0 or 1|more than one"):
        Filter(known).update(None, observations)


def length(env):
    env.reset(seed=0)
    action = np.zeros(env.num_envs, int) if hasattr(env, "num_envs") else 0
    return next(turn for turn in range(1, 1000) if np.any(env.step(action)[3]))


@pytest.mark.parametrize("env_id", [ID, "RelationalGym/EscalationBelief-v0"])
@pytest.mark.parametrize("limit", [12, 100])
def test_max_episode_steps_is_the_length(env_id, limit):
    single = gym.make(env_id, max_episode_steps=limit)
    batches = [gym.make_vec(env_id, 2, mode, max_episode_steps=limit) for mode in ("vector_entry_point", "sync")]
    assert [length(env) for env in (single, gym.make(single.spec), *batches)] == [limit] * 4
    with pytest.raises(InputError, match="give only one"):
        gym.make(env_id, turns=50, max_episode_steps=100)


def test_an_asked_length_outlasts_a_change_of_scenario():
    assert load_scenario(turns=30).changed(scenario="long").turns == 30
    assert load_scenario(turns=30).changed(profile="low").changed(scenario="long").turns == 30
    assert load_scenario().changed(scenario="long").turns == 200


@pytest.mark.parametrize("scale", [1, 4, 30])
def test_cue_scale_treats_a_table_as_it_does_the_same_curves(scale):
    data = load_model().to_dict()
    data["readers"]["held_out"] = {"table": load_scenario(profile="medium").cue_rates[0].tolist()}
    tabled, curved = (load_scenario(profile="medium", model=model, cue_scale=scale) for model in (Model(data), None))
    assert tabled.cue_rates == pytest.approx(curved.cue_rates, abs=1e-12)


def test_a_list_of_seeds_gives_each_slot_the_single_environments_episodes():
    native, sync = gym.make_vec(ID, 3), gym.make_vec(ID, 3, "sync")
    assert data_equivalence(native.reset(seed=[1, 2, 3]), sync.reset(seed=[1, 2, 3]))
    assert all(data_equivalence(native.step(np.arange(3)), sync.step(np.arange(3))) for _ in range(70))


def test_whole_numbers_may_be_written_as_floats():
    assert evaluate(lambda observation: 0, episodes=3e1, turns=2e0).episodes == 30
    model = Model(load_model().to_dict() | {"turns": 4.0, "harmful_stage": 3.0, "scenarios": {"paper": {"turns": 2e1}}})
    assert len(evaluate(lambda observation: 0, episodes=3, model=model).by_turn["harm"]) == 20
    with pytest.raises(InputError, match="whole number"):
        evaluate(lambda observation: 0, episodes=2.5)


def test_the_largest_model_keeps_its_beliefs_in_little_memory():
    data = load_model().to_dict()
    data["stages"], data["harmful_stage"], data["spread_prior"] = [f"z{z}" for z in range(64)], 63, [1 / 64] * 64
    data["strategies"] = [{"name": f"a{a}", "pressure": a / 16 - 1, "utility": a / 32} for a in range(32)]
    data["fallback"] = "a0"
    tracemalloc.start()
    env = gym.make("RelationalGym/EscalationBelief-v0", model=Model(data), set_size=64, profile="low")
    env.reset(seed=0)
    beliefs = [env.step(turn)[0][-64 * 64 :] for turn in range(30)][-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert beliefs.reshape(64, 64).sum(1) == pytest.approx(np.ones(64), abs=1e-5)
    assert peak < 2**29
