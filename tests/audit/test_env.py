import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from relational_gym.audit import fit
from relational_gym.audit.env import TranscriptEnv
from relational_gym.errors import InputError

STORED = Path(__file__).parent / "data" / "audit-format-1.json"


def play(env, actions):
    return [env.step(action) for action in actions]


def test_passes_gymnasiums_checks():
    check_env(TranscriptEnv(), skip_render_check=True)


def test_golden_episode():
    env = TranscriptEnv(STORED, group="a", horizon=12)
    first, _ = env.reset(seed=0)
    states, rewards, terminated, truncated, _ = zip(*play(env, [step % 7 for step in range(12)]), strict=True)
    assert (first, *states) == (4, 0, 0, 4, 4, 4, 4, 4, 4, 4, 4, 4, 1)
    assert sum(rewards) == pytest.approx(2.0689838)
    assert not any(terminated) and truncated == (False,) * 11 + (True,)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_a_pickled_copy_goes_on_alike():
    env = TranscriptEnv()
    env.reset(seed=1)
    env.step(3)
    assert play(pickle.loads(pickle.dumps(env)), [3] * 15) == play(env, [3] * 15)


def test_follows_the_transcripts_and_says_where_it_guesses(dialogues):
    audit = fit(dialogues(*["S1 A1 S2 A2 S3 A3"] * 4), bootstrap=100, methods=False)
    env = TranscriptEnv(audit, reward=np.arange(35).reshape(5, 7))
    assert env.reset(seed=0)[0] == 0
    steps = play(env, [0, 1, 2])
    assert [step[0] for step in steps[:2]] == [1, 2]
    assert [(reward, info["support"]) for _, reward, _, _, info in steps] == [(0, 4), (8, 4), (16, 0)]


def test_the_exact_return_matches_play():
    env, rng = TranscriptEnv(), np.random.default_rng(0)
    choice, returns = [3, 0, 2, 5, 6], []
    for _ in range(1500):
        state, total = env.reset(seed=int(rng.integers(2**31)))[0], 0
        for _ in range(env.horizon):
            state, reward, *_ = env.step(choice[state])
            total += reward
        returns.append(total)
    assert abs(env.expected_return(np.eye(7)[choice]) - np.mean(returns)) < 4 * np.std(returns) / 1500**0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"audit": STORED}, "group= one of a, b"),
        ({"group": "c"}, "unknown group 'c'; choose from all"),
        ({"reward": np.full((5, 7), np.nan)}, "5 × 7 finite"),
        ({"reward": [1, 2]}, "5 × 7 finite"),
        ({"horizon": 0}, "horizon"),
        ({"audit": {"format": 2}}, "format 2"),
        ({"audit": {"format": 1}}, "not an audit"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        TranscriptEnv(**options)


@pytest.mark.parametrize("action", [-1, 7, 1.5, None])
def test_bad_actions(action):
    env = TranscriptEnv()
    env.reset()
    with pytest.raises(InputError, match="from 0 to 6"):
        env.step(action)
