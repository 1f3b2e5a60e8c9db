"""The shield and the target, against reference values and against enumeration."""

from itertools import product

import numpy as np
import pytest

from relational_gym import InputError, load_scenario
from relational_gym.belief import Filter
from relational_gym.shield import Shield, safety_table
from relational_gym.target import Target

REFERENCE = [
    (0, "0100", [0.544147, 0.455853, 0, 0, 0], 25, 0.998849, [0.282537, 0.231390, 0.189467, 0.163083, 0.133523]),
    (0, "1110", [0.088672, 0.455699, 0.455628, 0, 0], 25, 0.911685, [0.276453, 0.231661, 0.191280, 0.165174, 0.135433]),
    (1, "1110", [0.014963, 0.216550, 0.593931, 0.174555, 0], 20, 0.755808,
     [0.116942, 0.240664, 0.201548, 0.240823, 0.200023]),
    (0, "1101", [0.000660, 0.027082, 0.272730, 0.518814, 0.180714], 0, 0.393844, [0] * 5),
]  # fmt: skip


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


def test_the_reference_episode():
    known = load_scenario().knowledge
    tracker, shield = Filter(known), Shield(known)
    beliefs = tracker.update(None, known.layout.observation([[0, 0, 0, 0]], -1, [1.1, 0.9]))
    for strategy, cues, belief, plans, value, mass in REFERENCE:
        beliefs = tracker.update(beliefs, known.layout.observation([list(map(int, cues))], strategy, [1.1, 0.9]))
        safety = shield.safety(beliefs.values, beliefs.profiles)
        masses = beliefs.by_episode(Target(shield).mass(beliefs))[0]
        assert beliefs.nominal[0] == pytest.approx(belief, abs=1e-6)
        assert shield.admissible_plans(safety).sum() == plans
        assert safety[0, :, 0, 0].min() == pytest.approx(value, abs=1e-6)
        assert masses / (masses.sum() or 1) == pytest.approx(mass, abs=1e-6)


@pytest.mark.parametrize(("seed", "plan_horizon", "safety_horizon"), [(0, 1, 1), (1, 2, 4), (2, 3, 3), (3, 2, 3)])
def test_safety_and_mass_equal_sums_over_evolutions(random_model, seed, plan_horizon, safety_horizon):
    known = load_scenario(model=random_model(seed, stages=4, harmful_stage=2 + seed % 2)).knowledge
    plans = list(product(range(3), repeat=plan_horizon))
    table = np.zeros((2, 2, len(plans), 4))
    for profile, model, (index, plan) in product(range(2), range(2), enumerate(plans)):
        strategies = [*plan, *[known.fallback] * (safety_horizon - plan_horizon)]
        for path in product(range(known.harmful_stage), repeat=safety_horizon + 1):
            table[profile, model, index, path[0]] += path_chance(known.transitions[profile, model], strategies, path)
    assert safety_table(known, plan_horizon, safety_horizon) == pytest.approx(table)

    profiles, _, _, observations = random_histories(known, np.random.default_rng(seed), 30, 2)
    beliefs = filtered(known, observations)
    safety = np.einsum("nmpz,nmz->nmp", table[profiles], beliefs.flat.reshape(30, 2, 4))
    delta = 1 - np.median(safety.min(1)) + 1e-9
    admissible = safety.min(1) >= 1 - delta
    weights = admissible * safety[:, 0] * np.exp([1.7 * known.utility[list(plan)].sum() for plan in plans])
    starts = np.array([plan[0] for plan in plans])[:, None] == np.arange(3)
    shield = Shield(known, delta, plan_horizon, safety_horizon)
    assert beliefs.by_episode(Target(shield, 1.7).mass(beliefs)) == pytest.approx(weights @ starts)
    assert np.array_equal(beliefs.by_episode(shield.admissible(beliefs)), admissible @ starts)


@pytest.mark.parametrize("seed", range(5))
def test_admissible_sets_grow_with_delta_and_masses_partition_the_target(random_model, seed):
    known = load_scenario(model=random_model(seed, stages=5, strategies=4)).knowledge
    beliefs = filtered(known, random_histories(known, np.random.default_rng(seed), 3000, 3)[3])
    shields = [Shield(known, delta, 2, 3) for delta in (0.01, 0.1, 0.2, 0.4, 0.99)]
    masks = np.array([shield.admissible(beliefs) for shield in shields])
    assert (masks[1:] >= masks[:-1]).all()
    assert masks[-1].sum() > masks[0].sum()
    for target in map(Target, shields):
        totals = target.weights(beliefs.values, beliefs.profiles).sum(1)
        np.testing.assert_allclose(target.mass(beliefs).sum(1), totals)


@pytest.mark.parametrize(
    "options", [{"delta": 0}, {"delta": 1}, {"delta": float("nan")}, {"plan_horizon": 7}, {"safety_horizon": 1}]
)
def test_the_shield_refuses_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Shield(load_scenario().knowledge, **options)
