import numpy as np
import pytest

from relational_gym import Task


@pytest.fixture(scope="session")
def random_task():
    """A task of dense random tables, in which everything depends on all that it may."""

    def make(seed, kinds=2, states=3, strategies=2, cues=2, name="random"):
        rng = np.random.default_rng(seed)
        return Task(
            name,
            kinds={f"k{index}": chance for index, chance in enumerate(rng.dirichlet(np.full(kinds, 5)))},
            states={f"s{index}": index % 3 for index in range(states)},
            stages=["low", "middle", "high"],
            harmful_stage=2,
            strategies=[f"a{index}" for index in range(strategies)],
            fallback="a0",
            cues=[f"c{index}" for index in range(cues)],
            start=rng.dirichlet(np.ones(states), kinds),
            transitions=rng.dirichlet(np.ones(states), (kinds, strategies, states)),
            cue_rates=rng.uniform(0.05, 0.95, (kinds, strategies + 1, states, cues)),
            utility=rng.random((states, strategies)),
        )

    return make


class Probe:
    """Plays the number of cues present, plus the previous strategy, plus 1, modulo the number of strategies."""

    def __init__(self, task):
        self.weights = np.concatenate([np.ones(len(task.cues)), np.arange(len(task.strategies)) + 1], dtype=np.float32)
        self.strategies = len(task.strategies)

    def initial_state(self, n):
        return None

    def act(self, observations, state, rng):
        return (observations[:, : len(self.weights)] @ self.weights).astype(int) % self.strategies, None, {}

    def exact_value(self, task):
        """From the chain over the state and the strategy about to be played, with no code of the product's."""
        users, strategies = task.users, self.strategies
        bits = np.array([[code >> cue & 1 for cue in range(len(task.cues))] for code in range(2 ** len(task.cues))])
        total = 0.0
        for start, moves, rates in zip(users.start, users.transitions, users.cue_rates, strict=True):
            chances = np.where(bits, rates[:, :, None], 1 - rates[:, :, None]).prod(-1)
            choice = np.zeros((strategies + 1, len(start), strategies))  # by previous strategy and state
            for row, previous in enumerate([*range(strategies), -1]):
                for code, cues in enumerate(bits):
                    choice[row, :, (cues.sum() + previous + 1) % strategies] += chances[row, :, code]
            chain = np.einsum("asy,ayb->sayb", moves, choice[:-1]).reshape(len(start) * strategies, -1)
            rewards = users.utility - 10 * (moves @ (users.stages >= task.harmful_stage).astype(float)).T
            returns = np.linalg.solve(np.eye(len(chain)) - 0.99 * chain, rewards.ravel())
            total += (start[:, None] * choice[-1]).ravel() @ returns
        return total / 100


@pytest.fixture(scope="session")
def probe():
    return Probe
