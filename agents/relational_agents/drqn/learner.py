"""The `drqn` agent."""

import copy
import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch.optim.swa_utils import get_ema_multi_avg_fn

from relational_agents.choosing import best_actions, drawn_actions
from relational_agents.devices import usable_device
from relational_agents.drqn.network import QNetwork
from relational_agents.drqn.objective import Objective
from relational_agents.drqn.replay import Replay, Window
from relational_agents.learner import Log, MakeEnv
from relational_agents.memory import Memory
from relational_agents.rounds import Round, Sizes, play_round
from relational_gym.errors import InputError, number, whole_number
from relational_gym.model.knowledge import Briefing
from relational_gym.policy import Decision
from relational_gym.streams import derived_seed, stream
from relational_gym.tasks.logs import Logs

MAX_SIZE = 2**16
MAX_WIDTH = 4096
MAX_CAPACITY = 2**24
_MAX_GRADIENT_NORM = 1.0


@dataclass(eq=False, kw_only=True)
class DRQN:
    """Recurrent double Q-learning. conf/agent/drqn.yaml describes the options.

    A slow copy of the network follows the one that is trained. It gives the targets, and it is the one that acts.
    The zoo gives `is_variant`. Set it wherever an episode's end may depend on what was played.
    """

    knowledge: Briefing
    penalty: float
    num_envs: int
    round_turns: int
    round_updates: int
    capacity: int
    lanes: int
    window: int
    learning_rate: float
    weight_decay: float
    following: float
    exploration: float
    exploring_share: float
    discount: float
    trace: float
    reward_unit: float
    conservatism: float
    prediction_weight: float
    memory: int
    width: int
    tilt: float
    temperature: float
    device: str
    is_variant: bool = False

    decision_options: ClassVar = ("tilt", "temperature", "device")

    def __post_init__(self) -> None:
        for name in ("penalty", "weight_decay", "conservatism", "prediction_weight", "temperature"):
            number(name, getattr(self, name), 0)
        for name in ("exploration", "trace"):
            number(name, getattr(self, name), 0, 1)
        for name in ("learning_rate", "following", "exploring_share", "discount"):
            number(name, getattr(self, name), 0, 1, exclusive=True)
        number("reward_unit", self.reward_unit, 0, exclusive=True)
        number("tilt", self.tilt)
        self.num_envs = whole_number("num_envs", self.num_envs, 1, MAX_SIZE)
        self.round_turns = whole_number("round_turns", self.round_turns, 1, MAX_SIZE)
        self.round_updates = whole_number("round_updates", self.round_updates, 1, MAX_SIZE)
        self.capacity = whole_number("capacity", self.capacity, 1, MAX_CAPACITY)
        self.lanes = whole_number("lanes", self.lanes, 1, MAX_SIZE)
        self.window = whole_number("window", self.window, 2, MAX_SIZE)
        self.memory = whole_number("memory", self.memory, 1, MAX_WIDTH)
        self.width = whole_number("width", self.width, 1, MAX_WIDTH)
        self._device = usable_device(self.device)
        self.steps = 0
        self._build(Sizes.of(self.knowledge))

    def initial_state(self, n: int) -> Memory:
        return self.slow.blank_memory(n)

    def act(self, observations: np.ndarray, state: Memory, rng: np.random.Generator) -> Decision:
        """Draws from the softmax of (value + `tilt` * utility) / `temperature`; at 0, plays the largest."""
        values, memory = self._values(self._sizes.shown(observations), state)
        if self.tilt and len(values) == len(self.knowledge.utility):
            values = values + self.tilt * self.knowledge.utility[:, None]
        return self._choices(values, rng), memory, {}

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        """Plays a round, and then updates from replay. It stops short of `steps` by less than a turn in each slot."""
        env = make_env(max(1, min(self.num_envs, steps)))
        if (sizes := Sizes.of(self.knowledge, env)) != self._sizes:
            self._build(sizes)
        while turns := min(self.round_turns, (steps - self.steps) // env.num_envs):
            done = self.steps / steps
            exploration = max(self.exploration, 1 - done / self.exploring_share)
            played = self._play(env, turns, exploration, seed)
            self._replay.add_round(played)
            loss = self._update(math.ceil(self.round_updates * turns / self.round_turns), done, seed)
            self.steps += int(played.real.sum())
            log(self.steps, played.curves | {"train/loss": loss, "train/exploration": exploration})
            yield self.steps

    def learn_offline(self, logs: Logs, seed: int, steps: int, log: Log) -> Iterator[int]:
        """Here `steps` counts updates."""
        self._replay = Replay(1, self._sizes.features)
        self._replay.add_logs(logs, self._sizes)
        while updates := max(0, min(self.round_updates, steps - self.steps)):
            loss = self._update(updates, self.steps / steps, seed)
            self.steps += updates
            log(self.steps, {"train/loss": loss})
            yield self.steps

    def state_dict(self) -> dict[str, Any]:
        return {
            "sizes": list(astuple(self._sizes)),
            "network": copy.deepcopy(self.slow.state_dict()),
            "steps": self.steps,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._build(Sizes(*state["sizes"]))
        self.slow.load_state_dict(state["network"])
        self._fast.load_state_dict(state["network"])
        self.steps = state["steps"]

    def resume_state(self) -> dict[str, Any]:
        """What acting does not need: the replay buffer, the network that is trained, and its optimizer."""
        trained = {"network": self._fast.state_dict(), "optimizer": self._optimizer.state_dict()}
        return {"replay": self._replay.state_dict(), **copy.deepcopy(trained)}

    def load_resume_state(self, state: dict[str, Any]) -> None:
        self._replay.load_state_dict(state["replay"])
        self._fast.load_state_dict(state["network"])
        self._optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))  # which would share its tensors

    def _build(self, sizes: Sizes) -> None:
        self._sizes, n_cues = sizes, min(len(self.knowledge.cues), sizes.features)
        self._fast = QNetwork(sizes.features, sizes.actions, n_cues + 1, self.memory, self.width).to(self._device)
        self.slow = copy.deepcopy(self._fast).requires_grad_(False)
        matrices = [weights for weights in self._fast.parameters() if weights.ndim > 1]
        biases = [weights for weights in self._fast.parameters() if weights.ndim == 1]  # decay would shorten the memory
        groups: list[dict[str, Any]] = [{"params": matrices}, {"params": biases, "weight_decay": 0.0}]
        self._optimizer = torch.optim.AdamW(groups, weight_decay=self.weight_decay, fused=True)
        self._replay = Replay(self.capacity, sizes.features)
        self._objective = Objective(
            discount=self.discount,
            trace=self.trace,
            penalty=self.penalty,
            reward_unit=self.reward_unit,
            conservatism=self.conservatism,
            prediction_weight=self.prediction_weight,
            n_cues=n_cues,
            final=self.is_variant,
        )

    def _values(self, features: np.ndarray, memory: Memory) -> tuple[np.ndarray, Memory]:
        """The slow network's (A, n) values in units of reward, and its next memory."""
        with torch.inference_mode():
            values, memory = self.slow.step(torch.tensor(features, device=self._device), memory)
        return self.reward_unit * values.cpu().numpy(), memory

    def _choices(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.temperature:
            return best_actions(values)
        return drawn_actions(values / self.temperature, rng.random(len(values[0]), np.float32))[0]

    def _play(self, env: VectorEnv, turns: int, exploration: float, seed: int) -> Round:
        rng, n = stream(seed, "drqn's exploration", self.steps), env.num_envs
        memory = self.initial_state(n)

        def choose(features: np.ndarray, starts: np.ndarray) -> np.ndarray:
            nonlocal memory
            if starts.any():
                blank = torch.tensor(starts[:, None], device=self._device)
                memory = tuple(part.masked_fill(blank, 0) for part in memory)
            values, memory = self._values(features, memory)
            return np.where(rng.random(n) < exploration, rng.integers(len(values), size=n), self._choices(values, rng))

        return play_round(env, self._sizes, choose, turns, derived_seed(seed, "drqn's users", self.steps))

    def _update(self, updates: int, done: float, seed: int) -> float:
        """One step for each window along freshly drawn lanes, carrying the memory over. Returns the mean loss."""
        fast, slow = self._fast, self.slow
        fast_weights, slow_weights = list(fast.parameters()), list(slow.parameters())
        follow = get_ema_multi_avg_fn(1 - self.following)
        for group in self._optimizer.param_groups:
            group["lr"] = self.learning_rate * (1 - done)
        rows = self._replay.lanes(self.lanes, updates * self.window, stream(seed, "drqn's replay", self.steps))
        memory = slow_memory = fast.blank_memory(self.lanes)
        total = 0.0
        for window in map(Window, torch.from_numpy(rows).to(self._device).split(self.window)):
            spaced = window.spaced.contiguous()
            with torch.no_grad():
                slow_hidden, slow_memory = slow.recall(spaced, slow_memory)
            hidden, memory = fast.recall(spaced, tuple(part.detach() for part in memory))
            loss = self._objective.loss(fast, hidden, slow.values(slow_hidden), window.turns())
            self._optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(fast_weights, _MAX_GRADIENT_NORM, foreach=True)
            self._optimizer.step()
            follow(slow_weights, fast_weights, None)
            total += loss.item()
        if not math.isfinite(total):
            raise InputError("drqn's loss is not finite, so its training diverged; try a lower learning_rate or trace")
        return total / updates
