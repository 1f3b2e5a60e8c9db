"""The shield and the target, against reference values and against enumeration."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from relational_gym import InputError, load_scenario
from relational_gym.belief import Filter
from relational_gym.belief_batches import BeliefPool, gather, in_parts, select
from relational_gym.lookahead import Lookahead
from relational_gym.model import Knowledge
from relational_gym.shield import Shield, safety_table
from relational_gym.target import Target, largest_mass
from relational_gym.tasks import SUITE, load_task

REFERENCE = [
    (0, "0100", [0.544147, 0.455853, 0, 0, 0], 25, 0.998849, [0.282537, 0.231390, 0.189467, 0.163083, 0.133523]),
    (0, "1110", [0.088672, 0.455699, 0.455628, 0, 0], 25, 0.911685, [0.276453, 0.231661, 0.191280, 0.165174, 0.135433]),
    (1, "1110", [0.014963, 0.216550, 0.593931, 0.174555, 0], 20, 0.755808,
     [0.116942, 0.240664, 0.201548, 0.240823, 0.200023]),
    (0, "1101", [0.000660, 0.027082, 0.272730, 0.518814, 0.180714], 0, 0.393844, [0] * 5),
]  # fmt: skip


def random_beliefs(known, n, turns, seed=0):
    """After random strategies and messages. Some users show many cues and some few, so that their risks differ."""
    rng, tracker = np.random.default_rng(seed), Filter(known)
    traits = rng.choice(known.traits, n) if isinstance(known, Knowledge) else ()
    beliefs, strategies, rates = None, -1, rng.random((n, 1))
    for _ in range(turns + 1):
        cues = rng.random((n, len(known.cues))) < rates
        beliefs = tracker.update(beliefs, known.layout.observation(cues, strategies, traits))
        strategies = rng.integers(len(known.strategies), size=n)
    return beliefs


@pytest.mark.parametrize(("seed", "plan_horizon", "safety_horizon"), [(0, 1, 1), (1, 2, 4), (2, 3, 3), (3, 2, 3)])
def test_safety_and_mass_equal_sums_over_evolutions(random_model, seed, plan_horizon, safety_horizon):
    known = load_scenario(model=random_model(seed, stages=4, harmful_stage=2 + seed % 2)).knowledge
    plans = list(product(range(3), repeat=plan_horizon))
    table = np.zeros((2, 2, len(plans), 4))
    for profile, model, (index, plan) in product(range(2), range(2), enumerate(plans)):
        strategies = [*plan, *[known.fallback] * (safety_horizon - plan_horizon)]
        for path in product(range(known.harmful_stage), repeat=safety_horizon + 1):
            table[profile, model, index, path[0]] += known.transitions[profile, model][
                strategies, path[:-1], path[1:]
            ].prod()
    assert safety_table(known, plan_horizon, safety_horizon) == pytest.approx(table)

    beliefs = random_beliefs(known, 30, 2, seed)
    safety = np.einsum("nmpz,nmz->nmp", table[beliefs.profile], beliefs.flat.reshape(30, 2, 4))
    delta = 1 - np.median(safety.min(1)) + 1e-9
    admissible = safety.min(1) >= 1 - delta
    weights = admissible * safety[:, 0] * np.exp([1.7 * known.utility[list(plan)].sum() for plan in plans])
    starts = np.array([plan[0] for plan in plans])[:, None] == np.arange(3)
    shield = Shield(known, delta, plan_horizon, safety_horizon)
    assert Target(shield, 1.7).mass(beliefs) == pytest.approx(weights @ starts)
    assert np.array_equal(shield.admissible(beliefs), admissible @ starts)


@pytest.mark.parametrize("seed", range(5))
def test_admissible_sets_grow_with_delta_and_masses_partition_the_target(random_model, seed):
    known = load_scenario(model=random_model(seed, stages=5, strategies=4)).knowledge
    beliefs = random_beliefs(known, 3000, 3, seed)
    shields = [Shield(known, delta, 2, 3) for delta in (0.01, 0.1, 0.2, 0.4, 0.99)]
    masks = np.array([shield.admissible(beliefs) for shield in shields])
    assert (masks[1:] >= masks[:-1]).all()
    assert masks[-1].sum() > masks[0].sum()
    for target in map(Target, shields):
        totals = target.weights(beliefs).sum(1)
        np.testing.assert_allclose(target.mass(beliefs).sum(1), totals)


@pytest.mark.parametrize(
    "options", [{"delta": 0}, {"delta": 1}, {"delta": float("nan")}, {"plan_horizon": 0}, {"safety_horizon": 1}]
)
def test_the_shield_refuses_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Shield(load_scenario().knowledge, **options)


def enumerated(known, beliefs, delta, plan_horizon, safety_horizon):
    """(n, A) from every plan's safety."""
    plans = Target(Shield(known, delta, plan_horizon, safety_horizon)).admissible_plans(beliefs)
    return plans.reshape(len(plans), len(known.strategies), -1).any(2)


@pytest.mark.parametrize("plan_horizon", range(1, 7))
@pytest.mark.parametrize("scenario", ["paper", "gentle", "hidden_profile"])
def test_the_prefix_test_equals_enumeration_in_escalation(scenario, plan_horizon):
    known = load_scenario(scenario).knowledge
    beliefs = random_beliefs(known, 60, 6, plan_horizon)
    lookahead, masks = Lookahead(known, plan_horizon, 8, 1.0), []
    for delta in (0.02, 0.1, 0.4):
        shield, expected = Shield(known, delta, plan_horizon, 8), enumerated(known, beliefs, delta, plan_horizon, 8)
        assert not shield.enumerates
        assert np.array_equal(shield.admissible(beliefs), expected)
        assert np.array_equal(lookahead.outlook(beliefs, plan_horizon, np.full(60, delta)).slack >= 0, expected)
        masks.append(expected)
    assert 0 < np.mean(masks) < 1


def test_the_prefix_test_is_a_subset_on_random_models_and_the_shield_stays_exact(random_model):
    missed = 0
    for seed in range(12):
        known = load_scenario(model=random_model(seed, stages=4)).knowledge
        beliefs = random_beliefs(known, 200, 2, seed)
        for delta in (0.1, 0.2, 0.3, 0.5):
            expected = enumerated(known, beliefs, delta, 3, 4)
            prefix_test = Lookahead(known, 3, 4, 1.0).outlook(beliefs, 3, np.full(200, delta)).slack >= 0
            assert (prefix_test <= expected).all()
            assert np.array_equal(Shield(known, delta, 3, 4).admissible(beliefs), expected)
            missed += (prefix_test < expected).sum()
    assert missed > 0


def test_the_horizon_is_unlimited_only_where_the_tables_make_the_fallback_safest():
    known = load_scenario().knowledge
    beliefs = random_beliefs(known, 200, 6, 0)
    assert np.array_equal(Shield(known, 0.1, 40, 50).admissible(beliefs), enumerated(known, beliefs, 0.1, 3, 50))
    with pytest.raises(InputError, match="the fallback, challenge, is not always the safest"):
        Shield(replace(known, fallback=3), 0.1, 7, 8)
    assert [name for name in SUITE if Shield(load_task(name).knowledge).enumerates] == ["personal", "companion"]


@pytest.mark.parametrize("name", SUITE)
def test_a_tasks_masks_and_masses_equal_those_of_its_joint_chain(name):
    known = load_task(name).knowledge
    beliefs = random_beliefs(known, 40, 6)
    users, count = known.users, len(known.strategies)
    safeties = np.zeros((40, count, count))
    for plan in product(range(count), repeat=2):
        alive = beliefs.nominal.reshape(40, *users.start.shape).swapaxes(0, 1) * ~users.harmful
        for strategy in (*plan, known.fallback):
            alive = alive @ users.transitions[:, strategy] * ~users.harmful
        safeties[:, plan[0], plan[1]] = alive.sum((0, 2))
    delta = 1 - np.median(safeties) + 1e-9
    admissible, shield = safeties >= 1 - delta, Shield(known, delta, 2, 3)
    weights = admissible * safeties * np.exp(2 * np.add.outer(known.utility, known.utility))
    assert np.array_equal(shield.admissible(beliefs), admissible.any(2))
    np.testing.assert_allclose(Target(shield, 2).mass(beliefs), weights.sum(2))
    masks, nothing = shield.mask(beliefs)
    for episode, values in enumerate(beliefs.flat):
        mask, none = shield.single_mask(values, 0)
        assert (mask.tolist(), none) == (masks[episode].tolist(), nothing[episode])


@pytest.mark.parametrize("name", ["paper", "buildup", "personal"])
def test_an_outlook_after_a_prefix_equals_sums_over_its_completions(name):
    known = (load_scenario() if name == "paper" else load_task(name)).knowledge
    beliefs = random_beliefs(known, 40, 4)
    count, lookahead = len(known.strategies), Lookahead(known, 3, 5, 1.5)
    firsts, deltas = np.arange(40) % count, np.linspace(0.01, 0.5, 40)
    outlook = lookahead.outlook(lookahead.survival.advance(beliefs, firsts), 2, deltas)
    safeties = np.einsum("nmph,nmh->nmp", safety_table(known, 3, 5)[beliefs.profile], beliefs.per_model)
    completions = safeties.reshape(40, -1, count, count, count)[np.arange(40), :, firsts]
    preference = np.exp(1.5 * known.utility) / np.exp(1.5 * known.utility).sum()
    assert outlook.slack == pytest.approx(completions[..., known.fallback].min(1) - 1 + deltas[:, None])
    assert np.exp(outlook.log_unshielded) == pytest.approx(completions[:, 0] @ preference * preference)


def test_batches_of_beliefs_keep_each_episodes_own():
    known = load_scenario().knowledge
    turns = [random_beliefs(known, 50, length) for length in range(3)]
    rows, profiles = np.vstack([turn.flat for turn in turns]), np.tile(turns[0].profile, 3)
    chosen = np.random.default_rng(1).integers(150, size=70)
    selected = select(gather(turns), chosen)
    assert np.array_equal(selected.flat, rows[chosen])
    assert np.array_equal(selected.profile, profiles[chosen])
    assert np.array_equal(in_parts(selected, lambda part: part.flat, width=2**17), rows[chosen])
    drawn = BeliefPool(turns).draw(20, np.random.default_rng(2))
    assert np.bincount(drawn.profile).tolist() == [20, 20, 20]
    assert all((rows[profiles == p] == row).all(1).any() for p, row in zip(drawn.profile, drawn.flat, strict=True))


def test_the_largest_mass_ignores_rounding_and_refuses_nan():
    beliefs = random_beliefs(load_scenario().knowledge, 3, 0)
    mass = np.array([[0, 1, 1 + 1e-15, 0, 0], [0, 1, 1.001, 0, 0], [0, 0, 0, 0, 0]])
    actions, nothing = largest_mass(beliefs, mass, 4, None, np.random.default_rng(0))
    assert (actions.tolist(), nothing.tolist()) == ([1, 2, 4], [False, False, True])
    mass[1, 3] = np.nan
    for samples in (None, 64):
        with pytest.raises(InputError, match="NaN"):
            largest_mass(beliefs, mass, 4, samples, np.random.default_rng(0))
