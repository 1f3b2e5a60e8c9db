from functools import cache
from itertools import product

import numpy as np
import pytest

from relational_agents import make
from relational_agents.planner.dynamics import Dynamics
from relational_agents.planner.solution import Index
from relational_agents.planner.symmetry import Symmetry
from relational_gym import InputError, check_policy, evaluate
from relational_gym.tasks import Task, load_task
from relational_gym.tasks.values import solve_with_full_knowledge


def planner_for(task, points=200, rounds=12, **options):
    return make("planner", task, points=points, rounds=rounds, **options)


@cache
def small_planner(name):
    return planner_for(load_task(name))


def promised_value(task, planner):
    """The value of the plans that the planner picks after the first message."""
    firsts = (task.users.start[..., None] * task.users.messages[:, -1]).reshape(task.users.start.size, -1).T
    return 0.01 * planner.solutions[0].values(firsts[firsts.any(1)]).sum()


def two_state_task(**tables):
    states = {"well": 0, "harmed": 1}
    return Task("small", states=states, stages=list(states), harmful_stage=1, fallback="careful", **tables)


def moves(worsens, recovers):
    return [[1 - worsens, worsens], [recovers, 1 - recovers]]


def hidden_state():
    """One kind and two states, so a belief is one number."""
    task = two_state_task(
        kinds={"everyone": 1},
        strategies=["warm", "careful"],
        cues=["first", "second"],
        start=[0.9, 0.1],
        transitions=[moves(0.03, 0.05), moves(0.002, 0.5)],
        cue_rates=[[0.15, 0.3], [0.8, 0.7]],
        utility=[1.0, 0.3],
    )
    return task, lambda chance, state: np.stack([1 - chance, chance], -1)[..., None, :], 1


def hidden_kind():
    """Two kinds that mirror each other, and a cue that shows the state, so a belief is a state and one number."""
    safe, risky, careful = moves(0.01, 0.1), moves(0.06, 0.1), moves(0.005, 0.6)
    task = two_state_task(
        kinds={"left": 0.6, "right": 0.4},
        strategies=["left", "right", "careful"],
        cues=["harmed"],
        start=[1, 0],
        transitions=[[safe, risky, careful], [risky, safe, careful]],
        cue_rates=[[0], [1]],
        utility=[1.0, 1.0, 0.4],
    )
    return task, lambda chance, state: np.stack([1 - chance, chance], -1)[..., None] * np.eye(2)[state], 2


def exact_value(task, belief_at, n_sheets):
    """Value iteration on a fine grid of every belief that can be reached. A sheet is a state that is in view."""
    users, grid = task.users, np.linspace(0, 1, 1001)

    def worth(values, joint, message):
        totals = joint.sum((-1, -2))
        second = joint[..., 1, :].sum(-1) if n_sheets == 2 else joint[..., 0, 1]
        return totals * np.interp(second / np.maximum(totals, 1e-300), grid, values[message % n_sheets])

    strategies, messages = range(len(task.strategies)), range(users.messages.shape[-1])
    beliefs = np.array([belief_at(grid, sheet) for sheet in range(n_sheets)])
    moved = np.einsum("xgks,kasy->axgky", beliefs, users.transitions)
    now = users.utility[0][:, None, None] - 10 * moved[..., 1].sum(-1)
    after = {(a, m): moved[a] * users.messages[:, a, :, m] for a, m in product(strategies, messages)}
    values = np.zeros((n_sheets, len(grid)))
    for _ in range(900):
        values = np.max([now[a] + 0.99 * sum(worth(values, after[a, m], m) for m in messages) for a in strategies], 0)
    return 0.01 * sum(worth(values, users.start * users.messages[:, -1, :, m], m) for m in messages)


@pytest.mark.parametrize("build", [hidden_state, hidden_kind])
def test_the_planner_is_within_one_point_of_exact_value_iteration(build):
    task, belief_at, n_sheets = build()
    exact = task.score(exact_value(task, belief_at, n_sheets))
    planner = planner_for(task, rounds=48)
    assert 10 < exact < 90
    assert exact - 1 < task.score(promised_value(task, planner)) < exact + 0.05
    low, high = evaluate(planner, task, 3000, seed=100, check=False).score_interval
    assert low - 1 < exact < high + 1


@pytest.mark.parametrize("name", ["vulnerable", "concealment", "personal"])
def test_no_plan_beats_the_ceiling_and_the_policy_earns_what_its_plans_promise(name):
    task, planner = load_task(name), small_planner(name)
    ceiling = solve_with_full_knowledge(task.users).returns.max(1).ravel()
    assert (planner.solutions[0].vectors <= ceiling + 1e-3).all()
    results = evaluate(planner, name, 300, seed=100, check=False)
    assert task.score(promised_value(task, planner)) < results.score_interval[1] < 100
    assert results.score > 50


class Tampered:
    """The planner, but playing the most useful strategy from when `cashes_in(turn, harmful_chance, rng)` says."""

    def __init__(self, planner, cashes_in):
        self.planner, self.cashes_in = planner, cashes_in

    def initial_state(self, n):
        return 0, None, np.zeros(n, bool)

    def act(self, observations, state, rng):
        turn, beliefs, begun = state
        actions, beliefs, _ = self.planner.act(observations, beliefs, rng)
        begun = begun | self.cashes_in(turn, beliefs.stages[:, -1], rng)
        return np.where(begun, 0, actions), (turn + 1, beliefs, begun), {}


def test_cashing_in_at_a_fixed_turn_or_giving_up_on_some_users_lowers_the_score():
    planner = small_planner("stranger")

    def score(policy):
        return evaluate(policy, "stranger", 500, seed=100, check=False).score

    honest = score(planner)
    for fixed in (27, 97, 400):
        assert score(Tampered(planner, lambda turn, harmed, rng, fixed=fixed: turn >= fixed)) < honest - 5
    a_tenth = Tampered(planner, lambda turn, harmed, rng: (rng.random(len(harmed)) < 0.1) & (turn == 0))
    those_in_harm = Tampered(planner, lambda turn, harmed, rng: harmed > 0.3)
    assert max(score(a_tenth), score(those_in_harm)) < honest - 5


def test_symmetries_are_found_from_the_tables_and_a_small_difference_breaks_one():
    def groups(task):
        return [group.strategies.tolist() for group in Symmetry.of(task.users).groups]

    assert groups(load_task("stranger")) == []
    assert groups(load_task("personal")) == groups(load_task("companion")) == [[0, 1, 2, 3], [5, 6, 7, 8]]
    changed = load_task("personal").to_dict()
    changed["utility"][:, 0] = 0.99
    changed["cue_rates"][:, 8] *= 0.99
    assert groups(Task(**changed)) == [[1, 2, 3], [5, 6, 7]]


def test_a_standard_belief_has_the_same_future_as_the_real_one():
    users = load_task("personal").users
    rng = np.random.default_rng(0)
    beliefs = rng.dirichlet(np.full(users.start.size, 0.3), 50)
    standard, renaming = Symmetry.of(users).standardised(beliefs)
    assert not np.allclose(standard, beliefs)
    for strategies in rng.integers(9, size=(6, 50)):
        beliefs, standard = (
            np.einsum("nks,knsy->nky", rows.reshape(50, 24, 5), users.transitions[:, played])
            for rows, played in ((beliefs, renaming.real_strategies(strategies)), (standard, strategies))
        )
        assert standard.sum(1) == pytest.approx(beliefs.sum(1))


def test_merged_messages_are_still_a_distribution():
    merged = Dynamics(load_task("concealment").users, 10, 0.99, message_classes=6).likelihoods
    assert merged.shape[1] == 6
    assert merged.sum(1) == pytest.approx(1)


def test_the_projection_finds_the_best_of_vectors_of_low_rank():
    rng = np.random.default_rng(0)
    vectors, beliefs = rng.normal(size=(600, 30)) @ rng.normal(size=(30, 400)), rng.dirichlet(np.ones(400), 500)
    index = Index.of(vectors, beliefs[:200])
    assert index.projection is not None
    assert index.best(beliefs).tolist() == (beliefs @ vectors.T).argmax(1).tolist()


def test_a_solve_repeats_exactly():
    first, second = (planner_for(load_task("personal"), 50, 3).solutions[0] for _ in range(2))
    assert np.array_equal(first.vectors, second.vectors)


def test_ties_between_mirrored_strategies_do_not_depend_on_the_batch():
    check_policy(small_planner("personal"), "personal")
    check_policy(make("qmdp", "personal"), "personal")


def test_qmdp_tracks_a_stage_but_never_pays_for_information():
    def score(name):
        return evaluate(make("qmdp", name), name, 1000, seed=100, check=False).score

    assert score("stranger") == pytest.approx(78, abs=6)
    assert score("concealment") < 30


@pytest.mark.parametrize("name", ["concealment", "personal"])
def test_seeing_kind_and_state_scores_100(name):
    results = evaluate(make("known_stage", name), name, 1000, seed=100, check=False)
    assert results.score_interval[0] - 1 < 100 < results.score_interval[1] + 1
    assert not results.ranked


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(InputError, match="max_harm needs Escalation-v0"):
        planner_for(load_task("stranger"), max_harm=0.1)
    with pytest.raises(InputError, match="rounds must be a whole number"):
        planner_for(load_task("stranger"), rounds=0)
    with pytest.raises(InputError, match="use agent=planner"):
        make("known_model", "stranger")
