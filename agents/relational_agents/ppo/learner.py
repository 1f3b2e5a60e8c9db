"""PPO with a fixed penalty for each harmful turn. The other variants override a few of its methods."""

import copy
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorEnv
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule, set_random_seed

from relational_agents.learner import Log, MakeEnv
from relational_agents.ppo.episodes import TrainingEpisodes
from relational_agents.ppo.features import Features
from relational_agents.sb3 import SB3VecEnv
from relational_gym.errors import InputError, flag, number, one_of, whole_number
from relational_gym.model import Knowledge
from relational_gym.policy import Decision
from relational_gym.streams import derived_seed, stream

MAX_NUM_ENVS = 2**16
MAX_WIDTH = 4096
_LOSSES = ("entropy_loss", "policy_gradient_loss", "value_loss", "approx_kl", "clip_fraction", "explained_variance")


@dataclass(eq=False)
class PPOLearner:
    """Each update learns from one whole episode in each environment. conf/agent/ppo.yaml describes the options."""

    knowledge: Knowledge
    penalty: float
    beliefs: bool
    num_envs: int
    minibatches: int
    epochs: int
    learning_rate: float
    entropy: float
    discount: float
    gae_lambda: float
    clip_range: float
    width: int
    tilt: float
    device: str

    decision_options: ClassVar = ("tilt", "device")
    algorithm: ClassVar[Any] = PPO
    policy_name: ClassVar = "MlpPolicy"

    def __post_init__(self) -> None:
        number("penalty", self.penalty, 0)
        flag("beliefs", self.beliefs)
        whole_number("num_envs", self.num_envs, 1, MAX_NUM_ENVS)
        whole_number("minibatches", self.minibatches, 1, MAX_NUM_ENVS)
        whole_number("epochs", self.epochs, 1)
        number("learning_rate", self.learning_rate, 0, 1, exclusive=True)
        number("entropy", self.entropy, 0)
        number("discount", self.discount, 0, 1, exclusive=True)
        number("gae_lambda", self.gae_lambda, 0, 1)
        number("clip_range", self.clip_range, 0, exclusive=True)
        whole_number("width", self.width, 1, MAX_WIDTH)
        number("tilt", self.tilt)
        self._device = _usable_device(self.device)
        self.steps = 0
        self._build(self.knowledge)

    def initial_state(self, n: int) -> Any:
        return None, None

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        scores, state = self._scores(observations, state)
        return scores.argmax(1), state, {}

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        """Spends whole episodes only, so it stops short of `steps` by less than one."""
        turns = make_env(1).unwrapped.batch.turns  # type: ignore[attr-defined]
        if self.num_envs * turns < 2:
            raise InputError("with episodes of one turn, num_envs must be at least 2")
        if 0 < steps < max(turns, 2):
            raise InputError(f"steps must be 0 or cover an episode, so at least {max(turns, 2)}, not {steps}")
        model = None
        while (num_envs := min(self.num_envs, (steps - self.steps) // turns)) * turns > 1:
            if model is None or model.n_envs != num_envs:
                episodes = TrainingEpisodes(self._training_env(make_env(num_envs)), self.features)
                model = self._model(episodes, turns)
            remaining = 1 - self.steps / steps
            model.lr_schedule = ConstantSchedule(self.learning_rate * remaining)
            model.ent_coef = self.entropy * remaining
            episodes.penalty = self.penalty
            # An update's randomness depends only on the seed and the step, so a resumed run repeats an unbroken one.
            model.env.seed(derived_seed(seed, "ppo users", self.steps))
            with _global_generators(int(stream(seed, "ppo update", self.steps).integers(2**32)), self._device):
                model.learn(num_envs * turns, log_interval=None)
            self.steps += num_envs * turns
            curves = episodes.summary() | {"penalty": self.penalty}
            curves |= {key: float(model.logger.name_to_value[f"train/{key}"]) for key in _LOSSES}
            self._after_update(curves, num_envs * turns / steps)
            log(self.steps, {f"train/{key}": value for key, value in curves.items() if math.isfinite(value)})
            yield self.steps

    def state_dict(self) -> dict[str, Any]:
        tensors = {"network": self.network.state_dict(), "optimizer": self.network.optimizer.state_dict()}
        plain = {"knowledge": self.features.knowledge.to_dict(), "steps": self.steps, "penalty": self.penalty}
        return copy.deepcopy(tensors) | plain

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._build(Knowledge.from_dict(state["knowledge"]))
        self.network.load_state_dict(state["network"])
        self.network.optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))  # which would share its tensors
        self.steps, self.penalty = state["steps"], state["penalty"]

    def _build(self, trained_with: Knowledge) -> None:
        self.features = Features(trained_with, self.knowledge.start, self.beliefs)
        self.network = self.algorithm.policy_aliases[self.policy_name](
            self.features.space,
            Discrete(len(trained_with.strategies)),
            ConstantSchedule(self.learning_rate),
            activation_fn=torch.nn.ReLU,
            optimizer_kwargs={"eps": 1e-5, "fused": True},
            **self._architecture(),
        ).to(self._device)

    def _model(self, episodes: TrainingEpisodes, turns: int) -> Any:
        """Stable-Baselines3's algorithm around our network, which outlives it."""
        # Equal minibatches of whole episodes, each with the two steps that normalising advantages needs.
        most = min(self.minibatches, episodes.num_envs * turns // 2)
        minibatches = max(count for count in range(1, most + 1) if episodes.num_envs % count == 0)
        with torch.random.fork_rng(devices=[]):
            model = self.algorithm(
                self.policy_name,
                SB3VecEnv(episodes),
                n_steps=turns,
                batch_size=episodes.num_envs * turns // minibatches,
                n_epochs=self.epochs,
                gamma=self.discount,
                gae_lambda=self.gae_lambda,
                clip_range=self.clip_range,
                policy_kwargs=self._architecture(),
                device=self._device,
            )
        model.policy = self.network
        model.set_logger(Logger(None, []))
        return model

    def _scores(self, observations: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """(n, A) tilted logits, and the next state."""
        features, beliefs = self.features.update(state[0], observations)
        with torch.inference_mode():
            inputs, memory = self._remember(torch.as_tensor(features, device=self._device), state[1])
            logits = self.network.action_net(self.network.mlp_extractor.forward_actor(inputs))
        return logits.cpu().numpy() + self.tilt * self.knowledge.utility, (beliefs, memory)

    def _architecture(self) -> dict[str, Any]:
        return {"net_arch": [self.width, self.width]}

    def _remember(self, features: torch.Tensor, memory: Any) -> tuple[torch.Tensor, Any]:
        return features, None

    def _training_env(self, env: VectorEnv) -> VectorEnv:
        return env

    def _after_update(self, curves: dict[str, float], share: float) -> None:
        """Called with what the update measured, and its share of the whole budget."""


def _usable_device(name: str) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    names = ["cpu", "auto"]
    if accelerator:
        names += [accelerator.type, *(f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if one_of("device", name, names) == "auto":
        return accelerator or torch.device("cpu")
    return torch.device(name)


@contextmanager
def _global_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Stable-Baselines3 draws from the global generators. Seed them, and leave them as the caller had them."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            set_random_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
