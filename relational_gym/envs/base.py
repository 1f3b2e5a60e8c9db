"""What Escalation-v0 and the suite's environments share: spaces, rendering, and beliefs kept from the raw messages.

The environment keeps the beliefs itself, so that they are right whatever wrappers stand between it and their reader.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from relational_gym.belief import Beliefs, Filter
from relational_gym.envs import spaces
from relational_gym.envs.rendering import RENDER_METADATA, Timeline
from relational_gym.errors import InputError, one_of, whole_number
from relational_gym.model import ModelKnowledge
from relational_gym.single_belief import SingleFilter

MAX_ENVS = 2**22
RESET_NEEDED = "call reset before the first step and after an episode's last"

Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]
VectorStep = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]
Seed = int | Sequence[int | None] | None


class SingleEnv(gym.Env[np.ndarray, Any]):
    """One user at a time."""

    metadata = RENDER_METADATA

    def __init__(self, knowledge: ModelKnowledge, render_mode: str | None, most_turns: int | None = None) -> None:
        self.knowledge = knowledge
        self.observation_space = spaces.observation_space(knowledge)
        self.action_space = gym.spaces.Discrete(len(knowledge.strategies))
        self.render_mode = render_mode
        self._timeline = None if render_mode is None else Timeline(knowledge, render_mode, 1, most_turns)
        self._filter: SingleFilter | None = None
        self.played: deque[int] = deque(maxlen=2)  # the latest strategies, while beliefs are kept
        self._watched = self._timeline is not None
        self._harmed = self._running = False

    def track_beliefs(self) -> SingleFilter:
        """A filter that this environment updates with every message from its next reset on."""
        if self._filter is None:
            self._filter, self._watched, self._running = SingleFilter(self.knowledge), True, False
        return self._filter

    def render(self) -> Any:
        return self._timeline.render(0) if self._timeline else None

    def _begin(self, seed: int | None, options: dict[str, Any] | None) -> None:
        if options:
            raise InputError(f"reset takes no options, not {', '.join(options)}; pass settings to gymnasium.make")
        super().reset(seed=None if seed is None else whole_number("seed", seed, 0))
        self._harmed, self._running = False, True

    def _watch(self, observation: np.ndarray, stage: int) -> None:
        if self._filter:
            self._filter.update(observation)
        if self._timeline:
            self._timeline.record(observation[None], np.array([stage]))


class BatchBeliefs:
    """A batch's beliefs, as its environment keeps them.

    Attributes:
        current: After the latest messages.
        final: As they were just before the latest reset, which is what goes with a same-step `final_obs`.
    """

    current: Beliefs
    final: Beliefs

    def __init__(self, knowledge: ModelKnowledge) -> None:
        self._filter = Filter(knowledge)

    def see(self, observations: np.ndarray, restarted: np.ndarray | None) -> None:
        if restarted is None:
            self.current = self._filter.update_unchecked(self.current, observations)
        elif not hasattr(self, "current"):
            self.current = self._filter.update_unchecked(None, observations)
        else:
            self.final, self.current = self.current, self._filter.restart(self.current, observations, restarted)


class NativeBatch(VectorEnv):
    """Many users at once, in NumPy."""

    metadata = RENDER_METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    autoreset_modes: tuple[str, ...] = ("NextStep", "SameStep")

    def __init__(
        self,
        knowledge: ModelKnowledge,
        num_envs: int,
        autoreset_mode: AutoresetMode | str,
        render_mode: str | None,
        most_turns: int | None = None,
    ) -> None:
        self.knowledge = knowledge
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_ENVS)
        mode = autoreset_mode.value if isinstance(autoreset_mode, AutoresetMode) else autoreset_mode
        self.autoreset_mode = AutoresetMode(one_of("autoreset_mode", mode, self.autoreset_modes))
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = spaces.observation_space(knowledge)
        self.single_action_space = gym.spaces.Discrete(len(knowledge.strategies))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = render_mode
        self._timeline = None if render_mode is None else Timeline(knowledge, render_mode, self.num_envs, most_turns)
        self._beliefs: BatchBeliefs | None = None
        self.played: deque[np.ndarray] = deque(maxlen=2)  # the latest strategies, while beliefs are kept
        self._watched = self._timeline is not None
        self._everyone = np.ones(self.num_envs, bool)
        self._harmed = np.zeros(self.num_envs, bool)
        self._started = False
        self._slot_rngs: list[np.random.Generator] | None = None

    def track_beliefs(self) -> BatchBeliefs:
        """Beliefs that this environment updates with every message from its next reset on."""
        if self._beliefs is None:
            self._beliefs, self._watched, self._started = BatchBeliefs(self.knowledge), True, False
        return self._beliefs

    def render(self) -> Any:
        return tuple(map(self._timeline.render, range(self.num_envs))) if self._timeline else None

    def _seed(self, seed: Seed, slots: np.ndarray) -> None:
        """One seed is the whole batch's. A list gives each of `slots` a generator of its own, as in a sync batch."""
        if seed is None:
            return
        if np.ndim(seed) == 0:  # type: ignore[arg-type]
            super().reset(seed=whole_number("seed", seed, 0))
            self._slot_rngs = None
            return
        seeds = list(seed)  # type: ignore[arg-type]
        if len(seeds) != self.num_envs:
            raise InputError(f"seed must be one number or {self.num_envs}, one for each environment, not {len(seeds)}")
        seeded = {slot: whole_number("seed", seeds[slot], 0) for slot in slots if seeds[slot] is not None}
        if seeded and self._slot_rngs is None:
            self._slot_rngs = self.np_random.spawn(self.num_envs)
        for slot, number in seeded.items():
            self._slot_rngs[slot] = seeding.np_random(number)[0]  # type: ignore[index]

    def _watch(self, observations: np.ndarray, stages: np.ndarray, restarted: np.ndarray | None = None) -> None:
        """With `restarted`, only those slots have a new message."""
        if self._beliefs:
            self._beliefs.see(observations, restarted)
        if self._timeline:
            self._timeline.record(observations, stages, restarted)
