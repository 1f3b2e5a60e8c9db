"""What both GFlowNets do alike: choose by the first step's chances, and train on the beliefs that they reach."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn

from relational_agents.learner import Log, MakeEnv
from relational_gym.belief import Beliefs, Filter
from relational_gym.belief_batches import BeliefPool
from relational_gym.errors import InputError, flag, number, whole_number
from relational_gym.evaluation.rollout import rollout
from relational_gym.model.knowledge import ModelKnowledge, TaskKnowledge
from relational_gym.policy import Decision, Policy
from relational_gym.streams import derived_seed, stream
from relational_gym.target import MAX_SAMPLES, largest_mass

_ROUND = 250  # gradient steps on one pool of beliefs
_POOL_DELTAS, _POOL_EPISODES = 3, 64
_TASK_TURNS, _TASK_TURNS_APART = 150, 5  # a task's episodes have no set length, and its beliefs can be large


class PlanLearner(ABC):
    """A policy whose network samples plans. A step of training is a gradient step.

    Args:
        knowledge: The sets of models.
        samples: How many sampled plans a decision counts; with None, it takes the largest chance itself.
        training_deltas: The lowest and highest `delta` in training. Each plan draws its own, log-uniformly.
        decay: Whether the learning rates fall to zero along a cosine.
        exploration: The share of each choice in training that is uniform over the strategies that the mask leaves.
    """

    decision_options = ("delta", "samples")
    meets_true_user = False
    loss_name: str
    network: nn.Module

    def __init__(
        self,
        knowledge: ModelKnowledge,
        samples: int | None,
        training_deltas: list[float],
        decay: bool,
        exploration: float,
    ) -> None:
        self.knowledge = knowledge
        self.filter = Filter(knowledge)
        self.samples = None if samples is None else whole_number("samples", samples, 1, MAX_SAMPLES)
        if not isinstance(training_deltas, list | tuple) or len(training_deltas) != 2:
            raise InputError(f"training_deltas must be [lowest, highest], not {training_deltas!r}")
        self.training_deltas = [number("training_deltas", value, 0, 1, exclusive=True) for value in training_deltas]
        self.decay = flag("decay", decay)
        self.exploration = number("exploration", exploration, 0, 1)
        self._optimiser_state: dict[str, Any] | None = None
        self._steps_done = 0

    @abstractmethod
    def mass(self, beliefs: Beliefs) -> np.ndarray:
        """(n, A): the chance that a sampled plan begins with each strategy; all 0 where nothing is admissible."""

    @abstractmethod
    def _explorer(self, delta: float) -> Policy:
        """This agent at that `delta`, whatever its decision options are: training must not depend on them."""

    @abstractmethod
    def _learning_rates(self) -> dict[nn.Module, float]:
        """The parts of the network, each with its first learning rate."""

    @abstractmethod
    def _losses(
        self, pool: BeliefPool, rng: np.random.Generator, generator: torch.Generator
    ) -> Iterator[Tensor | None]:
        """Without end, the loss of a new batch, or None where the batch has nothing to teach."""

    def initial_state(self, n: int) -> None:
        return None

    @torch.inference_mode()
    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs = self.filter.update(state, observations)
        actions, nothing = largest_mass(beliefs, self.mass(beliefs), self.knowledge.fallback, self.samples, rng)
        return actions, beliefs, {"nothing_admissible": nothing}

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        rates = self._learning_rates()
        optimiser = torch.optim.Adam([{"params": part.parameters()} for part in rates], fused=True)
        if self._optimiser_state:
            optimiser.load_state_dict(self._optimiser_state)
        env = make_env(_POOL_EPISODES)
        while self._steps_done < steps:
            # Each round has its own streams, so a resumed run goes on exactly as an unbroken one.
            rng = stream(seed, "gflownet round", self._steps_done)
            generator = torch.Generator().manual_seed(derived_seed(seed, "gflownet plans", self._steps_done))
            pool = BeliefPool(self._reached(env, rng))
            round_end, losses = min(self._steps_done + _ROUND, steps), []
            for step, loss in zip(range(self._steps_done, round_end), self._losses(pool, rng, generator), strict=False):
                if loss is None:
                    continue
                scale = (1 + math.cos(math.pi * step / steps)) / 2 if self.decay else 1
                for group, rate in zip(optimiser.param_groups, rates.values(), strict=True):
                    group["lr"] = rate * scale
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                losses.append(loss.item())
            self._check_weights(f"by step {round_end:,} of training; try a lower learning_rate")
            self._steps_done, self._optimiser_state = round_end, optimiser.state_dict()
            if losses:
                log(self._steps_done, {f"train/{self.loss_name}": float(np.mean(losses))})
            yield self._steps_done

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimiser": self._optimiser_state, "steps": self._steps_done}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._check_weights("in the checkpoint; train it again")
        self._optimiser_state, self._steps_done = state["optimiser"], state["steps"]

    def _random_deltas(self, n: int, rng: np.random.Generator) -> np.ndarray:
        low, high = np.log(self.training_deltas)
        return np.exp(low + (high - low) * rng.random(n))

    def _reached(self, env: VectorEnv, rng: np.random.Generator) -> Iterator[Beliefs]:
        """The beliefs that this agent meets at a few values of `delta`, across the range of training."""
        for delta in np.geomspace(self.training_deltas[0], self.training_deltas[1], _POOL_DELTAS):
            turns = rollout(self._explorer(delta), env, rng, rng)
            if isinstance(self.knowledge, TaskKnowledge):
                turns = islice(turns, 0, _TASK_TURNS, _TASK_TURNS_APART)
            for turn in turns:
                yield turn.state

    def _check_weights(self, where: str) -> None:
        if not all(weights.isfinite().all() for weights in self.network.parameters()):
            raise InputError(f"the network's weights are NaN or infinite {where}")
