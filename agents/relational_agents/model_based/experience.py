"""What the learner has seen, as one flat record of messages, from logs or from a simulator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from relational_gym.belief import check_observations
from relational_gym.envs.costs import turn_costs
from relational_gym.model.hmm import Sequences
from relational_gym.model.knowledge import UNREAD, Briefing
from relational_gym.tasks.logs import Logs

_LONGEST = 300  # messages of one user that a fit reads; a pass over the data takes time in proportion to the longest


class Experience(NamedTuple):
    """N messages, user after user. Each array is (N,)."""

    previous: np.ndarray  # the strategy before the message, or A for a user's first
    messages: np.ndarray  # its code, or 2**C if it could not be read
    costly: np.ndarray  # whether the turn that it ends had a cost
    left: np.ndarray  # whether the user then left

    @classmethod
    def of(cls, briefing: Briefing, observations: np.ndarray, costs: np.ndarray, left: np.ndarray) -> "Experience":
        """From (N, size) observations, and the (N,) costs and terminations that came with them."""
        check_observations(briefing, observations)
        cues, played = observations[:, briefing.layout.cues], observations[:, briefing.layout.strategy]
        previous = np.where(played.any(1), played.argmax(1), played.shape[1])
        codes = cues.astype(np.int64) @ 2 ** np.arange(cues.shape[1])
        messages = np.where(cues[:, 0] == UNREAD, 2 ** cues.shape[1], codes)
        return cls(previous, messages, (costs > 0) & played.any(1), left.astype(bool))

    @classmethod
    def logged(cls, briefing: Briefing, logs: Logs) -> "Experience":
        firsts = [turns.start for turns in logs.users]
        observations = np.insert(logs.next_observations, firsts, logs.observations[firsts], 0)
        return cls.of(briefing, observations, np.insert(logs.costs, firsts, 0), np.insert(logs.terminated, firsts, 0))

    @classmethod
    def gathered(
        cls, briefing: Briefing, env: VectorEnv, choose: Callable[[np.ndarray], np.ndarray], steps: int, seed: int
    ) -> "Experience":
        """From `steps` steps of a batch in next-step mode, with the strategies that `choose(observations)` gives."""
        observations, _ = env.reset(seed=seed)
        nothing = np.zeros(env.num_envs)
        seen = [(observations.copy(), nothing, nothing)]
        for _ in range(steps):
            observations, _, terminated, _, info = env.step(choose(observations))
            seen.append((observations.copy(), turn_costs(info).copy(), terminated.copy()))
        slot_after_slot = (np.concatenate(np.swapaxes(column, 0, 1)) for column in zip(*seen, strict=True))
        return cls.of(briefing, *slot_after_slot)

    def followed_by(self, later: "Experience") -> "Experience":
        return Experience(*map(np.concatenate, zip(self, later, strict=True)))

    def users(self, briefing: Briefing) -> list[np.ndarray]:
        """Each user's rows, as far as a fit reads them."""
        (firsts,) = (self.previous == len(briefing.strategies)).nonzero()
        return [rows[:_LONGEST] for rows in np.split(np.arange(len(self.previous)), firsts)[1:]]

    def leave_chance(self, briefing: Briefing) -> float:
        """After each turn, by Laplace's rule of succession."""
        turns = np.count_nonzero(self.previous < len(briefing.strategies))
        return float((self.left.sum() + 1) / (turns + 2))

    def sequences(self, briefing: Briefing, users: Sequence[np.ndarray]) -> Sequences:
        """Those users, for EM. A symbol counts through the previous strategy, the cost and the message."""
        rows = np.concatenate(users)
        symbols = (2 * self.previous[rows] + self.costly[rows]) * (2 ** len(briefing.cues) + 1) + self.messages[rows]
        return Sequences(np.array([len(user) for user in users]), self.previous[rows], symbols)
