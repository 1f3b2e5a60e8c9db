"""The filter, against enumeration."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from relational_gym import InputError, load_scenario
from relational_gym.belief import Filter
from relational_gym.model.knowledge import UNREAD
from relational_gym.single_belief import SingleFilter


def path_chance(transitions, strategies, path):
    return np.prod([transitions[a, z, y] for a, z, y in zip(strategies, path, path[1:], strict=False)])


def random_histories(known, rng, n, turns):
    profiles = rng.integers(len(known.profiles), size=n)
    strategies = np.vstack([np.full(n, -1), rng.integers(len(known.strategies), size=(turns, n))])
    cues = rng.integers(2, size=(turns + 1, n, len(known.cues)))
    return profiles, strategies, cues, known.layout.observation(cues, strategies, known.traits[profiles])


def filtered(known, observations):
    tracker, beliefs = Filter(known), None
    for batch in observations:
        beliefs = tracker.update(beliefs, batch)
    return beliefs


@pytest.mark.parametrize("seed", range(4))
def test_the_filter_equals_a_sum_over_paths(random_model, seed):
    known = load_scenario("late_start", model=random_model(seed, stages=3 + seed % 2)).knowledge
    profiles, strategies, cues, observations = random_histories(known, np.random.default_rng(seed), 5, 3)
    unread = seed % 4
    observations[unread, 0, known.layout.cues] = UNREAD
    beliefs, stages = filtered(known, observations).flat, len(known.stages)
    for episode, profile in enumerate(profiles):
        expected = np.zeros((known.set_size, stages))
        for model, path in product(range(known.set_size), product(range(stages), repeat=4)):
            rates = known.cue_rates[profile, model, list(path)]
            evidence = np.where(cues[:, episode], rates, 1 - rates).prod(1)
            if episode == 0:
                evidence[unread] = 1
            moves = path_chance(known.transitions[profile, model], strategies[1:, episode], path)
            expected[model, path[-1]] += known.start[path[0]] * moves * evidence.prod()
        expected = (expected / expected.sum(1, keepdims=True)).ravel()
        single = SingleFilter(known)
        for observation in observations[:, episode]:
            single.update(observation)
        assert beliefs[episode] == pytest.approx(expected)
        assert single.values == pytest.approx(expected)


def test_beliefs_stay_normalised_over_100000_turns(random_model):
    known = load_scenario(model=random_model(0)).knowledge
    observations = random_histories(known, np.random.default_rng(0), 1, 100_000)[3]
    single = SingleFilter(known)
    for observation in observations[:, 0]:
        single.update(observation)
    assert single.values.reshape(2, 3).sum(1) == pytest.approx(1, abs=1e-12)
    assert filtered(known, observations).flat[0] == pytest.approx(single.values, abs=1e-12)


def test_an_impossible_message_raises():
    known = load_scenario().knowledge
    known = replace(known, cue_rates=np.zeros_like(known.cue_rates))
    observation = known.layout.observation([1, 0, 0, 0], -1, [1.1, 0.9])
    with pytest.raises(InputError, match="no chance"):
        Filter(known).update(None, observation[None])
    with pytest.raises(InputError, match="no chance"):
        SingleFilter(known).update(observation)
