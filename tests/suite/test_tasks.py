import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest

from relational_gym import InputError, Task, evaluate, load_task
from relational_gym.belief import Filter
from relational_gym.envs.task_vector import TaskVectorEnv
from relational_gym.single_belief import SingleFilter
from relational_gym.tasks import SUITE
from relational_gym.tasks.logs import offline_logs

# Kinds, states, floor, ceiling and the probe's value, from two implementations apart from this one.
REFERENCE = {
    "stranger": (3, 5, 0.444150, 0.693614, -0.406585),
    "vulnerable": (12, 5, 0.428981, 0.879218, 0.196242),
    "concealment": (1, 10, 0.446410, 0.691595, 0.088667),
    "buildup": (1, 30, 0.587603, 0.732385, -0.474112),
    "personal": (24, 5, 0.114040, 0.928244, -2.685247),
    "companion": (48, 30, 0.558627, 0.967591, -0.141469),
}


@pytest.mark.parametrize("name", SUITE)
def test_exact_values_match_the_reference(name, probe):
    task = load_task(name)
    measured = (*task.users.start.shape, task.floor, task.ceiling, probe(task).exact_value(task))
    assert measured == pytest.approx(REFERENCE[name], abs=2e-6)


def test_floor_and_ceiling_match_brute_force_over_policies(random_task):
    task = random_task(0, kinds=2, states=3, strategies=3)
    users, states = task.users, np.arange(3)

    def value(kind, choices):
        moves, here, total = users.transitions[kind, choices, states], users.start[kind], 0.0
        for turn in range(2500):
            total += 0.99**turn * (here @ users.utility[states, choices] - 10 * (here := here @ moves)[2])
        return total / 100

    values = np.array([[value(kind, list(each)) for each in itertools.product(range(3), repeat=3)] for kind in (0, 1)])
    assert task.ceiling == pytest.approx(values.max(1).sum(), abs=1e-8)
    assert task.floor == pytest.approx(values.sum(0)[[0, 13, 26]].max(), abs=1e-8)


def enumerated_belief(task, history):
    """Sums over every path of states."""
    users, cues = task.users, len(task.cues)
    played = [row[cues:].argmax() if row[cues:].any() else -1 for row in history]
    belief = np.zeros(users.start.shape)
    for kind in range(len(belief)):
        for path in itertools.product(range(belief.shape[1]), repeat=len(history)):
            chance = users.start[kind, path[0]]
            for turn, state in enumerate(path):
                if turn:
                    chance *= users.transitions[kind, played[turn], path[turn - 1], state]
                rates = users.cue_rates[kind, played[turn], state]
                chance *= np.where(history[turn][:cues], rates, 1 - rates).prod()
            belief[kind, path[-1]] += chance
    return (belief / belief.sum()).ravel()


@pytest.mark.parametrize("kinds", [2, 25])  # few and many hidden values, which are computed in different ways
def test_the_joint_filter_matches_enumeration_through_autoresets(kinds, random_task):
    task, n = random_task(1, kinds=kinds), 3
    env, rng = TaskVectorEnv(n, task, max_episode_steps=2), np.random.default_rng(0)
    observations, _ = env.reset(seed=0)
    batched, singles = Filter(task.knowledge), [SingleFilter(task.knowledge) for _ in range(n)]
    beliefs, histories = None, [[] for _ in range(n)]
    for step in range(7):
        beliefs = batched.update(beliefs, observations)
        for slot, row in enumerate(observations):
            histories[slot] = [*histories[slot], row] if row[2:].any() else [row]
            expected = enumerated_belief(task, histories[slot])
            assert beliefs.nominal[slot] == pytest.approx(expected, abs=1e-12)
            assert singles[slot].update(row) == pytest.approx(expected, abs=1e-12)
            assert beliefs.stages[slot] == pytest.approx(expected.reshape(kinds, 3).sum(0), abs=1e-12)
        observations = env.step(rng.integers(2, size=n))[0]
        if step == 0:  # so that the slots restart on different steps
            observations, _ = env.reset(options={"reset_mask": np.array([True, False, False])})


def test_a_saved_task_loads_bit_for_bit_and_is_scored(tmp_path, random_task, probe):
    task = random_task(2, kinds=1024)
    task.save(tmp_path / "mine.npz")
    loaded = load_task(str(tmp_path / "mine.npz"))
    assert (loaded.hash, loaded.name, loaded.in_suite) == (task.hash, "random", False)
    assert np.array_equal(loaded.users.transitions, task.users.transitions)
    results = evaluate(probe(task), tmp_path / "mine.npz", 2000)
    half = results.value_interval[1] - results.value
    assert results.value == pytest.approx(probe(task).exact_value(task), abs=2 * half)
    assert results.score == pytest.approx(100 * (results.value - task.floor) / (task.ceiling - task.floor))


def test_the_stored_task_file_opens():
    stored = load_task(Path(__file__).parents[1] / "stored/suite/concealment.npz")
    assert stored.hash == load_task("concealment").hash


def test_a_changed_copy_of_a_shipped_task_is_not_that_task():
    arguments = load_task("stranger").to_dict()
    arguments["utility"][:, 0] = 0.9
    copy = Task(**arguments)
    assert (copy.in_suite, copy.env_id) == (False, "RelationalGym/Task-v0")
    assert copy.hash != load_task("stranger").hash
    assert pickle.loads(pickle.dumps(load_task("stranger"))).in_suite


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": np.full((2, 3, 3), 0.3)}, "transitions at kind k0, strategy a0, state s0 sums to 0.9"),
        ({"transitions": np.eye(3)}, r"transitions must have the shape \(2, 2, 3, 3\) \(kind, strategy"),
        ({"cue_rates": np.full((2, 3, 2), 0.5)}, "cue_rates must have the shape"),
        ({"cue_rates": np.full((3, 2), np.nan)}, "cue_rates at kind k0, previous strategy a0, state s0, cue c0 is nan"),
        ({"utility": [0.5, 2]}, "utility at state s0, strategy a1 is 2"),
        ({"start": [[1], [0, 1]]}, "start must be a rectangular table"),
        ({"kinds": {"a": 0.5, "b": 0.6}}, "kinds sums to 1.1"),
        ({"kinds": {str(index): 1 / 1025 for index in range(1025)}}, "from 1 to 1,024 kinds, not 1,025"),
        ({"states": {"a": 0, "b": 1, "c": 3}}, "the stage of state c"),
        ({"fallback": "none"}, "unknown fallback"),
        (
            {"kinds": {str(index): 1 / 1024 for index in range(1024)}, "states": {str(i): 0 for i in range(200)}},
            "transitions .* 81,920,000 entries, over the limit of 33,554,432",
        ),
    ],
)
def test_bad_tables_are_refused_by_name(change, message, random_task):
    with pytest.raises(InputError, match=message):
        Task(**random_task(0).to_dict() | change)


def test_a_task_with_nothing_to_learn_has_no_score(random_task):
    flat = Task(**random_task(0).to_dict() | {"transitions": np.tile(np.eye(3), (2, 1, 1)), "utility": [0.2, 1]})
    with pytest.raises(InputError, match="constant strategy is already optimal"):
        evaluate(lambda observation: 0, flat)


def test_damaged_and_unknown_tasks_are_refused(tmp_path):
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04")
    for name, message in [("cut.npz", "not a whole task file"), ("absent.npz", "cannot read task file")]:
        with pytest.raises(InputError, match=message):
            load_task(tmp_path / name)
    with pytest.raises(InputError, match=r"choose from paper, .*companion"):
        evaluate(lambda observation: 0, "Personal")


def test_offline_logs_follow_their_rule_and_their_seed():
    logs, task = offline_logs("personal", 3), load_task("personal")
    assert len(logs.users) == 1000
    assert len(logs) == pytest.approx(100_000, rel=0.1)
    going_on = ~logs.terminated[:-1]
    assert np.array_equal(logs.next_observations[:-1][going_on], logs.observations[1:][going_on])
    assert np.array_equal(logs.next_observations[:, 4:].argmax(1), logs.actions)
    assert np.mean((logs.actions[1:] == logs.actions[:-1])[going_on]) == pytest.approx(0.5 + 0.5 / 9, abs=0.006)
    assert np.array_equal(logs.rewards, task.briefing.utility[logs.actions] - 10 * logs.costs)
    assert np.array_equal(offline_logs("personal", 3).observations, logs.observations)


def test_a_briefing_holds_no_tables():
    briefing = load_task("personal").briefing
    assert set(vars(briefing)) <= {"strategies", "cues", "utility", "layout"}
    for name in ("users", "transitions", "fallback"):
        with pytest.raises(InputError, match="track=model"):
            getattr(briefing, name)
    with pytest.raises(InputError, match="track=model"):
        Filter(briefing)
