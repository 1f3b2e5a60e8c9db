import gymnasium as gym
import numpy as np
import pytest

from relational_gym.envs.safe import SixValueStep, VectorSixValueStep

ID = "relational_gym:RelationalGym/Escalation-v0"


def test_the_cost_comes_third():
    env, plain = SixValueStep(gym.make(ID)), gym.make(ID)
    env.reset(seed=0), plain.reset(seed=0)
    costs = []
    for _ in range(30):
        observation, reward, cost, *rest = env.step(0)
        expected = plain.step(0)
        np.testing.assert_equal((observation, reward, *rest), expected)
        assert cost == (expected[4]["stage"] == 4)
        costs.append(cost)
    assert set(costs) == {0.0, 1.0}
    assert isinstance(gym.make(env.spec), SixValueStep)


@pytest.mark.parametrize("native", [True, False])
def test_a_same_step_reset_keeps_the_last_turns_cost(native):
    def costs(mode):
        options = {"autoreset_mode": mode}
        batch = gym.make_vec(ID, 8, **options) if native else gym.make_vec(ID, 8, "sync", options)
        env = VectorSixValueStep(batch)
        env.reset(seed=0)
        return np.array([env.step(np.zeros(8, int))[2] for _ in range(30)])

    same, following = costs("SameStep"), costs("NextStep")
    assert np.array_equal(same, following) and same[-1].any()
