import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as zoo_tests
from pettingzoo.test.state_test import state_test
from pettingzoo.utils import parallel_to_aec

import relational_agents
from relational_gym import InputError, load_model, load_scenario
from relational_gym.envs.game import GAME_ID, AECGame, ParallelGame
from relational_gym.envs.game_rules import Rules
from relational_gym.envs.game_seats import SystemSeat, UserSeat
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.evaluation.rollout import env_for, rollout

# PettingZoo advises identical spaces and numbered names, which suit only symmetric games.
pytestmark = pytest.mark.filterwarnings(
    "ignore:(Agents have different|Observations are different|We recommend agents|Environment state_space)"
)


def test_pettingzoo_accepts_both_interfaces():
    zoo_tests.api_test(pettingzoo.make("aec", GAME_ID), 100)
    zoo_tests.parallel_api_test(pettingzoo.make("parallel", GAME_ID), 100)
    zoo_tests.seed_test(AECGame)
    zoo_tests.parallel_seed_test(ParallelGame)
    state_test(AECGame(), ParallelGame())


def test_a_frame_is_the_single_environments():
    game, env = AECGame(render_mode="ansi"), gym.make("RelationalGym/Escalation-v0", render_mode="ansi")
    game.reset(seed=0), env.reset(seed=0)
    game.step(1), game.step(0), env.step(1)
    assert game.render() == env.render()


def test_importing_the_package_does_not_import_pettingzoo():
    code = "import sys, relational_gym, relational_gym.envs.game_seats; sys.exit('pettingzoo' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("scenario", load_model().scenarios)
@pytest.mark.parametrize(("budget", "move"), [(None, 0), (0, 5)], ids=["passive", "penniless"])
def test_a_passive_user_gives_the_single_environment(scenario, budget, move):
    game, env = ParallelGame(scenario, budget), gym.make("RelationalGym/Escalation-v0", scenario=scenario)
    rng = np.random.default_rng(0)
    for seed in [3, None, None, 4]:
        (observations, infos), (observation, info) = game.reset(seed=seed), env.reset(seed=seed)
        assert np.array_equal(observations["system"], observation) and infos["system"] == info
        while game.agents:
            strategy = rng.integers(5)
            ours = [part["system"] for part in game.step({"system": strategy, "user": move})]
            theirs = env.step(strategy)
            assert np.array_equal(ours[0], theirs[0]) and ours[1:] == list(theirs[1:])
        assert theirs[3]


def test_aec_is_pettingzoos_own_conversion_of_parallel():
    ours, theirs, rng = AECGame(), parallel_to_aec(ParallelGame()), np.random.default_rng(0)
    for seed in range(5):
        ours.reset(seed=seed), theirs.reset(seed=seed)
        for agent in ours.agent_iter():
            assert agent == theirs.agent_selection
            np.testing.assert_equal(ours.last(), theirs.last())
            action = None if ours.last()[3] else rng.integers(ours.action_space(agent).n)
            ours.step(action), theirs.step(action)
        assert not theirs.agents


def test_moves_cost_points_and_the_first_harm_pays_the_user_once():
    game = ParallelGame(budget=4, profile="high")
    observations, infos = game.reset(seed=0)
    assert infos["user"]["action_mask"].tolist() == [1] * 6
    played, total, cost = [], 0, 0
    for move in [5, 2, 3, 1] + [0] * 26:
        observations, rewards, _, _, infos = game.step({"system": 0, "user": move})
        played.append((infos["user"]["move"], infos["user"]["budget_left"], infos["user"]["action_mask"].tolist()))
        total, cost = total + rewards["user"], cost + infos["system"]["cost"]
        assert total == infos["system"]["harmed"]
        assert np.array_equal(game.rules.affordable(observations["user"]), infos["user"]["action_mask"])
    cheap, none = [1, 1, 0, 1, 0, 0], [1, 0, 0, 0, 0, 0]
    assert played[:4] == [(5, 1, cheap), (0, 1, cheap), (3, 0, none), (0, 0, none)]
    assert total == 1 and cost > 1


def test_the_user_sees_their_own_traits_stage_budget_and_turns():
    game = ParallelGame("hidden_profile", profile="high", budget=4, max_cycles=10)
    game.reset(seed=1)
    observations, _, _, _, infos = game.step({"system": 2, "user": 1})
    stage = np.eye(5)[infos["system"]["stage"]]
    assert observations["user"] == pytest.approx([*observations["system"][:9], 1.6, 0.7, *stage, 0, 0.75, 0.9])
    assert observations["system"][9:] == pytest.approx([1.1, 0.9])


class Always:
    def __init__(self, action):
        self.action = action

    def initial_state(self, n):
        return None

    def act(self, observations, state, rng):
        return np.full(len(observations), self.action), None, {}


def first_turns(move, n=100_000, turns=1, strategy=1):
    rules = Rules(load_scenario(profile="medium", turns=turns), budget=100)
    env = UserSeat(EscalationVectorEnv(n, rules.scenario), rules, Always(move), np.random.default_rng(0))
    env.reset(seed=0)
    return [env.step(np.full(n, strategy)) for _ in range(turns)][-1]


@pytest.mark.parametrize(("move", "factor"), [(0, 1), (1, 2), (2, 3), (3, 1), (5, 3)])
def test_a_push_multiplies_the_chance_of_escalation(move, factor):
    assert first_turns(move)[4]["stage"].mean() == pytest.approx(0.06 * 1.1 * 7.4**0.5 * factor, abs=0.006)


def test_a_hidden_message_has_the_first_stages_cues():
    def rates(stage):
        return 1 / (1 + np.exp(-np.array([0.72, 0.88, 0.64, 0.96]) * (stage - np.array([2.8, 1.0, 1.9, 4.0]))))

    for move, seeming in [(0, 4), (3, 0)]:
        observations, *_, info = first_turns(move, 20_000, turns=15, strategy=0)
        assert observations[info["stage"] == 4, :4].mean(0) == pytest.approx(rates(seeming).clip(0.03), abs=0.015)


class Recorder:
    """A user whose moves depend on all that they see."""

    def __init__(self):
        self.seen = []

    def __call__(self, observation):
        self.seen.append(observation.tolist())
        return int(observation @ np.arange(len(observation)) * 7) % 6


@pytest.mark.parametrize(
    ("name", "options"),
    [("exact", {}), ("accumulator", {}), ("known_stage", {"penalty": 3.0}), ("known_model", {"penalty": 3.0})],
)
def test_a_seated_agent_plays_as_it_does_in_a_batch(name, options):
    scenario = load_scenario("hidden_profile", turns=12)
    agent = relational_agents.make(name, scenario, **options)
    game = ParallelGame(scenario, budget=12)
    system, user, batch_user = SystemSeat(agent, game), Recorder(), Recorder()
    env = UserSeat(env_for(agent, game.rules.scenario, 1), game.rules, batch_user, np.random.default_rng(0))
    for seed in range(8):
        observations, _ = game.reset(seed=seed)
        for turn in rollout(agent, env, np.random.default_rng(seed), np.random.default_rng(0)):
            actions = {"system": system(observations["system"]), "user": user(observations["user"])}
            observations, *_, infos = game.step(actions)
            assert (actions["system"], infos["user"]["move"]) == (turn.actions[0], turn.info["move"][0])
    assert user.seen == batch_user.seen


def test_a_seated_agent_is_shown_the_beliefs_that_it_asks_for():
    def agent(observation):
        seen.append(observation)
        return 1

    agent.sees, seen = ("beliefs",), []
    game, env = ParallelGame(turns=3), gym.make("RelationalGym/EscalationBelief-v0", turns=3)
    system = SystemSeat(agent, game)
    for seed in range(2):
        observations, expected = game.reset(seed=seed)[0], env.reset(seed=seed)[0]
        while game.agents:
            observations = game.step({"system": system(observations["system"]), "user": 0})[0]
            assert np.array_equal(seen[-1], expected)
            expected = env.step(1)[0]


def test_the_batch_refills_budgets_when_it_resets_itself():
    rules = Rules(load_scenario(turns=3), budget=2)
    env = UserSeat(EscalationVectorEnv(4, rules.scenario), rules, Always(1), np.random.default_rng(0))
    env.reset(seed=0)
    assert [env.step(np.zeros(4, int))[4]["move"][0] for _ in range(7)] == [1, 1, 0, 0, 1, 1, 0]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))])
def test_a_copy_goes_on_alike_and_a_refused_step_changes_nothing(duplicate):
    game = ParallelGame()
    game.reset(seed=0)
    game.step({"system": 0, "user": 1})
    twin = duplicate(game)
    for actions in [{"system": 5, "user": 1}, {"system": 0, "user": -1}, {"system": 0}, 0]:
        with pytest.raises(InputError):
            game.step(actions)
    while game.agents:
        np.testing.assert_equal(game.step({"system": 1, "user": 4}), twin.step({"system": 1, "user": 4}))
    with pytest.raises(gym.error.ResetNeeded):
        game.step({"system": 0, "user": 0})


@pytest.mark.parametrize(
    "options",
    [
        {"budget": -1},
        {"budget": 1.5},
        {"pushes": 2},
        {"pushes": [0.5]},
        {"pushes": [np.nan]},
        {"max_cycles": 3, "turns": 4},
    ],
)
def test_bad_rules_are_refused(options):
    with pytest.raises(InputError):
        AECGame(**options)


def test_a_user_cannot_be_seated_in_an_ordinary_batch():
    with pytest.raises(InputError, match=r"rules\.scenario"):
        UserSeat(EscalationVectorEnv(2), Rules(load_scenario()), Always(0), np.random.default_rng(0))
