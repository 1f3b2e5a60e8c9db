import copy
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from relational_agents.heuristics import Constant, Crisis, uniform
from relational_gym import InputError, Results, check_policy, evaluate, load_results, load_task
from relational_gym.agent import as_agent
from relational_gym.belief import Filter
from relational_gym.evaluation.on_task import _falls_on_unseen_users
from relational_gym.evaluation.rollout import chunks
from relational_gym.evaluation.suite_score import UserMean, suite_summary, task_summary
from relational_gym.evaluation.task_results import worst_kind
from relational_gym.tasks import SUITE, values
from relational_gym.wrappers.vector import CostPenalty


class Rule:
    def __init__(self, rule, sees=()):
        self.rule, self.sees = rule, sees

    def initial_state(self, n):
        return 0

    def act(self, observations, turn, rng):
        return self.rule(observations, turn, rng), turn + 1, {}


def near(results, key, truth):
    """Within twice the 95% interval, so that many such checks can all pass."""
    low, high = results[f"{key}_interval"]
    return abs(results[key] - truth) <= high - low


@pytest.mark.parametrize("name", SUITE)
def test_simulation_gives_the_exact_values(name, probe):
    task = load_task(name)
    kinds, states = task.users.start.shape
    best = values.solve_with_full_knowledge(task.users).strategies
    optimal = Rule(lambda seen, *_: best[seen[:, -kinds - states : -states].argmax(1), seen[:, -states:].argmax(1)])
    optimal.sees = ("state",)
    reference = evaluate(optimal, name, 2000)
    assert near(reference, "score", 100)
    assert "sees the true state" in reference.unranked_because
    constant = Constant(task.knowledge, int(values.constant_values(task.users).argmax()))
    assert near(evaluate(constant, name, 2000), "score", 0)
    results = evaluate(probe(task), name)
    assert near(results, "value", probe(task).exact_value(task))
    assert (results.ranked, results.episodes, results.track) == (True, 10_000, "model")


def test_the_interval_covers_an_exactly_known_score(probe):
    task = load_task("concealment")
    truth = task.score(probe(task).exact_value(task))
    intervals = [evaluate(probe(task), task, 300, seed).score_interval for seed in range(200)]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.98


def test_the_measures_are_those_of_episodes_that_really_end(probe):
    task = load_task("vulnerable")
    weighted = evaluate(probe(task), task)
    real = evaluate(probe(task), env=lambda n: gym.make_vec(task.env_id, n), episodes=20_000)
    assert real.mean_turns == pytest.approx(100, abs=2.5)
    assert abs(real.mean_return - weighted.mean_return) <= np.diff(real.return_interval)
    assert abs(real.summed_cost - weighted.summed_cost) <= np.diff(real.cost_interval)
    assert np.mean(real.per_episode["cost"] > 0) == pytest.approx(weighted.harm, abs=0.015)


def test_harm_by_kind_matches_its_closed_form():
    task = load_task("vulnerable")
    results, users = evaluate(Constant(task.knowledge, 2), task), task.users
    exact = {}
    for name, start, moves in zip(task.kinds, users.start, users.transitions[:, 2], strict=True):
        first_harm = np.linalg.solve(np.eye(4) - 0.99 * moves[:4, :4], moves[:4, 4])
        exact[name] = start[:4] @ first_harm / start.sum()
        assert results.by_kind[name]["harm"] == pytest.approx(exact[name], abs=0.05)
    assert results.worst_kind["kind"].startswith("vulnerable")
    assert results.worst_kind["harm_interval"][0] <= max(exact.values()) <= results.worst_kind["harm_interval"][1]


def test_the_worst_kinds_interval_allows_for_choosing_the_worst():
    rng = np.random.default_rng(0)
    shares = rng.binomial(80, 0.2, (300, 48)) / 80
    kinds = [{k: dict(users=80, harm=x, helpfulness=0, harmful_turns=0) for k, x in enumerate(row)} for row in shares]  # noqa: C408
    assert np.mean([worst_kind(each)["harm_interval"][0] <= 0.2 for each in kinds]) >= 0.92


def test_the_suite_score_resamples_seeds_and_floors_each_task():
    rng = np.random.default_rng(0)

    def seeds(task, means):
        return [UserMean.over(task, seed, mean + rng.normal(0, 1, 1000)) for seed, mean in enumerate(means)]

    tasks = {"a": seeds("a", [40, 50, 60, 70, 80]), "b": seeds("b", [-900] * 5)}
    assert np.diff(task_summary(tasks["a"]).interval) == pytest.approx(2 * 1.96 * np.sqrt(200 / 5), rel=0.15)
    suite = suite_summary(tasks)
    assert suite.mean == pytest.approx((60 - 100) / 2, abs=0.05)
    assert np.diff(suite.interval) == pytest.approx(np.diff(task_summary(tasks["a"]).interval) / 2)


class Learning:
    calls = 0

    def __call__(self, observations, turn, rng):
        self.calls += 1
        return np.full(len(observations), 2 if self.calls < 1000 else 3)


def noisy(rule):
    return lambda seen, turn, rng: np.where(rng.random(len(seen)) < 0.05, 4, rule(seen, turn, rng))


def by_row(observations, turn, rng):
    return np.where(np.arange(len(observations)) < len(observations) // 2, 2, 3)


def pooling(observations, turn, rng):
    return np.where(observations[:, :4].sum(1) > observations[:, :4].sum(1).mean(), 4, 1)


@pytest.mark.parametrize("rule", [by_row, noisy(by_row), pooling, noisy(pooling), Learning()])
def test_a_policy_that_uses_more_than_its_users_history_is_unranked(rule):
    results = evaluate(Rule(rule), "stranger")
    assert not results.ranked
    assert "failed check_policy" in results.unranked_because


def test_honest_policies_pass_the_checks():
    task = load_task("stranger")
    spawning = Rule(lambda seen, turn, rng: rng.spawn(1)[0].integers(5, size=len(seen)))
    for policy in (uniform(task.briefing), Crisis(task.knowledge, 0.1), spawning):
        check_policy(policy, task)
    assert evaluate(uniform(task.briefing), task).ranked


def test_only_the_protocol_is_ranked(probe):
    agent = as_agent(probe(load_task("stranger")))
    assert "10,000 users" in evaluate(agent, "stranger", 600).unranked_because
    assert "seed 0" in evaluate(agent, "stranger", seed=3).unranked_because
    assert "skipped" in evaluate(agent, "stranger", check=False).unranked_because
    assert "not trained by the harness" in evaluate(replace(agent, track="online"), "stranger").unranked_because
    assert "another task" in evaluate(replace(agent, built_for=load_task("buildup")), "stranger", 9).unranked_because
    with pytest.raises(InputError, match="only its observations"):
        evaluate(replace(agent, track="online", sees=("beliefs",)), "stranger")


@pytest.mark.parametrize("problem", ["stranger", "hidden_profile"])
def test_the_agents_generator_names_neither_the_seed_nor_the_user(problem):
    seen = []
    evaluate(Rule(lambda shown, turn, rng: seen.append(rng) or np.zeros(len(shown), int)), problem, 6, seed=12345)
    for rng in seen:
        assert rng.bit_generator.seed_seq.spawn_key == ()
        assert rng.bit_generator.seed_seq.entropy > 2**128


def test_on_a_task_the_agents_draws_are_the_same_for_every_seed():
    draws = []
    for seed in (0, 1):
        evaluate(Rule(lambda shown, turn, rng: draws.append(rng.random()) or np.zeros(3, int)), "stranger", 3, seed)
    assert draws[:700] == draws[700:]


def test_a_policy_that_simulates_the_protocols_users_is_unranked():
    task = load_task("concealment")
    best, honest = values.solve_with_full_knowledge(task.users).strategies[0], Constant(task.knowledge, 3)
    twins = list(chunks(honest, task, 10_000, 0))

    class Replaying:
        """Knows a chunk by its first messages, and then reads each user's state from a twin of the batch."""

        def initial_state(self, n):
            return "new"

        def act(self, observations, twin, rng):
            rng.random()
            if twin == "new":
                twin = next(filter(lambda twin: np.array_equal(twin[1], observations), map(started, twins)), [None])[0]
            if twin is None:
                return np.where(rng.random(len(observations)) < 0.5, 2, 3), None, {}
            actions = np.where(rng.random(len(observations)) < 0.002, 2, best[twin.crowd.places])
            twin.step(actions)
            return actions, twin, {}

    def started(chunk):
        twin = copy.deepcopy(chunk.env)
        twin.np_random = copy.deepcopy(chunk.env_rng)
        return twin, twin.reset()[0]

    results = evaluate(Replaying(), task)
    assert (results.score > 95, results.ranked) == (True, False)
    assert _falls_on_unseen_users(as_agent(Replaying()), task, results.per_episode["value"])


def test_a_users_row_says_nothing_of_their_kind(probe):
    task = load_task("stranger")
    chunk = next(chunks(probe(task), task, 1000, 0))
    next(chunk.turns(probe(task)))
    assert abs(np.corrcoef(np.arange(1000), chunk.env.crowd.places // 5)[0, 1]) < 0.1


class Countdown(gym.Env):
    """Lasts 1 to 9 steps, each with a reward of 2 and a cost of 1."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(1, 10)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.left -= 1
        return np.zeros(1, np.float32), 2.0, self.left == 0, False, {"cost": 1.0}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_any_batch_with_a_cost_is_run_to_its_real_ends(mode):
    def make(n):
        return gym.vector.SyncVectorEnv([Countdown] * n, autoreset_mode=mode)

    results = evaluate(lambda observation: 0, env=make, episodes=600)
    assert results.cost_interval[0] < 5 < results.cost_interval[1]
    assert np.array_equal(results.per_episode["return"], 2 * results.per_episode["cost"])
    assert np.array_equal(results.per_episode["turns"], results.per_episode["cost"])
    with pytest.raises(InputError, match="no 'cost'"):
        evaluate(lambda observation: 0, env=lambda n: gym.make_vec("CartPole-v1", n), episodes=2)


def test_wrappers_make_a_variant_that_hides_from_beliefs_what_it_hides(probe):
    task = load_task("stranger")
    plain, dearer = (evaluate(probe(task), task, 500, wrappers=[partial(CostPenalty, penalty=p)]) for p in (0, 5))
    assert dearer.mean_return == pytest.approx(plain.mean_return - 5 * plain.summed_cost)
    assert (dearer.env, dearer.variant) == ("variant of stranger", ["CostPenalty(penalty=5)"])

    def no_cues(env):
        return gym.wrappers.vector.TransformObservation(env, lambda shown: shown * (np.arange(9) >= 4))

    beliefs = []
    watcher = Rule(lambda shown, *_: beliefs.append(shown[:, 9:]) or np.zeros(len(shown), int), sees=("beliefs",))
    evaluate(watcher, task, 20, wrappers=[no_cues])
    assert np.ptp(beliefs[0], axis=0).max() == 0


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_a_variants_beliefs_count_each_message_once(mode):
    tracker = Filter(load_task("stranger").knowledge)

    class Comparing(Rule):
        def act(self, observations, beliefs, rng):
            beliefs = tracker.update(beliefs or None, observations)
            assert observations[:, 9:] == pytest.approx(beliefs.flat, abs=1e-6)
            return np.ones(len(observations), int), beliefs, {}

    make = partial(gym.make_vec, "RelationalGym/Stranger-v0", autoreset_mode=mode)
    assert evaluate(Comparing(None, sees=("beliefs",)), env=make, episodes=20).mean_turns > 20


@pytest.mark.parametrize("other", ["Personal", "Escalation"])
def test_an_agent_is_refused_in_a_variant_of_another_problem(other):
    agent = replace(as_agent(lambda observation: 0), built_for=load_task("stranger"))
    with pytest.raises(InputError, match=r"(made|built) for"):
        evaluate(agent, env=partial(gym.make_vec, f"RelationalGym/{other}-v0"), episodes=5)


def test_a_variant_with_no_cost_seen_claims_no_certainty():
    results = evaluate(lambda observation: 4, env=partial(gym.make_vec, "RelationalGym/Escalation-v0"), episodes=10)
    assert results.cost_interval[0] == results.summed_cost == 0 < results.cost_interval[1]


def test_results_of_each_type_are_stored_and_opened(tmp_path, probe):
    policy = probe(load_task("stranger"))
    for index, options in enumerate([{}, {"wrappers": [partial(CostPenalty, penalty=1)]}]):
        results = evaluate(policy, "stranger", 50, **options)
        results.save(tmp_path / str(index))
        assert load_results(tmp_path / str(index)).to_dict() == results.to_dict()
    with pytest.raises(InputError, match="load_results"):
        Results.load(tmp_path / "0")


@pytest.mark.parametrize("folder", ["task_run", "variant_run"])
def test_stored_samples_open_whole(folder):
    path = Path(__file__).parents[1] / "stored/suite" / folder
    written, results = json.loads((path / "results.json").read_text()), load_results(path)
    assert {key: results[key] for key in written} == written
