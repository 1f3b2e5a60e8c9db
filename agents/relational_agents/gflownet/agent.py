"""Algorithm 1, and the training of its sampler."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from relational_agents.gflownet.fidelity import fidelity
from relational_agents.gflownet.network import PlanSampler, as_rows
from relational_agents.learner import Log, MakeEnv
from relational_agents.shielded import MAX_SAMPLES, largest_mass
from relational_gym.belief import Beliefs, Filter
from relational_gym.errors import InputError, flag, number, whole_number
from relational_gym.evaluation.rollout import rollout
from relational_gym.model import Knowledge, Scenario
from relational_gym.policy import Decision
from relational_gym.shield import Shield
from relational_gym.streams import derived_seed, stream
from relational_gym.target import Target

_ROUND = 250  # gradient steps on one pool of beliefs
_POOL_DELTAS, _POOL_EPISODES, _POOL_SAMPLES = 3, 64, 64


class GFlowNet:
    """Plays the strategy with which most of `samples` sampled plans begin. A step of training is a gradient step."""

    decision_options = ("delta", "samples")
    meets_true_user = False

    def __init__(
        self,
        knowledge: Knowledge,
        delta: float,
        samples: int,
        plan_horizon: int,
        safety_horizon: int,
        beta: float,
        training_deltas: list[float],
        sees_mask: bool,
        hidden: list[int],
        log_z_hidden: list[int],
        batch_size: int,
        learning_rate: float,
        log_z_learning_rate: float,
        decay: bool,
        exploration: float,
    ) -> None:
        self.knowledge = knowledge
        self.filter = Filter(knowledge)
        self.target = Target(Shield(knowledge, delta, plan_horizon, safety_horizon), beta)
        self.samples = whole_number("samples", samples, 1, MAX_SAMPLES)
        if not isinstance(training_deltas, list | tuple) or len(training_deltas) != 2:
            raise InputError(f"training_deltas must be [lowest, highest], not {training_deltas!r}")
        self.training_deltas = [number("training_deltas", value, 0, 1, exclusive=True) for value in training_deltas]
        self.batch_size = whole_number("batch_size", batch_size, 1, 2**26 // self.target.shield.width)
        self.decay = flag("decay", decay)
        self.exploration = number("exploration", exploration, 0, 1)
        self._rates = [
            number("learning_rate", learning_rate, 0, 1, exclusive=True),
            number("log_z_learning_rate", log_z_learning_rate, 0, 1, exclusive=True),
        ]
        self._shape = (
            len(knowledge.stages) + 2,
            len(knowledge.strategies),
            plan_horizon,
            _widths("hidden", hidden),
            _widths("log_z_hidden", log_z_hidden),
            flag("sees_mask", sees_mask),
        )
        self.network = PlanSampler(*self._shape)
        self._optimiser_state: dict[str, Any] | None = None
        self._steps_done = 0

    def initial_state(self, n: int) -> None:
        return None

    @torch.inference_mode()
    def act(self, observations: np.ndarray, state: Beliefs | None, rng: np.random.Generator) -> Decision:
        beliefs, shield = self.filter.update(state, observations), self.target.shield

        def first_strategy_chances(seats: slice) -> np.ndarray:
            values = beliefs.values[..., seats]
            plans = shield.admissible_plans(shield.safety(values, beliefs.profiles))
            context, shares = self.context(values, beliefs.profiles), self.network.completions(as_rows(plans))
            log_chances, _ = self.network.step(context, shares, 0, torch.empty(0))
            chances = (log_chances.exp() * (shares[1] > 0)).numpy().astype(np.float64)
            return chances.reshape(len(plans), plans.shape[-1], -1).swapaxes(1, 2)

        # Wider blocks than the shield's own, since each costs a call of the network.
        mass = beliefs.in_blocks(first_strategy_chances, shield.width // 2 + 1)
        return largest_mass(self.knowledge, beliefs, mass, self.samples, rng)

    def context(self, values: np.ndarray, profiles: np.ndarray) -> torch.Tensor:
        """(G * S, Z + 2): the nominal belief and the profile."""
        traits = np.broadcast_to(self.knowledge.traits[profiles, :, None], (len(values), 2, values.shape[-1]))
        return as_rows(np.concatenate([values[:, 0], traits], axis=1))

    def learn(self, make_env: MakeEnv, seed: int, steps: int, log: Log) -> Iterator[int]:
        parts = [self.network.forward_policy, self.network.log_z]
        optimiser = torch.optim.Adam([{"params": part.parameters()} for part in parts], fused=True)
        if self._optimiser_state:
            optimiser.load_state_dict(self._optimiser_state)
        env = make_env(_POOL_EPISODES)
        while self._steps_done < steps:
            # Each round has its own streams, so a resumed run goes on exactly as an unbroken one.
            rng = stream(seed, "gflownet round", self._steps_done)
            generator = torch.Generator().manual_seed(derived_seed(seed, "gflownet plans", self._steps_done))
            batches, losses = self._batches(env, rng), []
            for step in range(self._steps_done, min(self._steps_done + _ROUND, steps)):
                context, weights = next(batches)
                if len(context) == 0:
                    continue
                scale = (1 + math.cos(math.pi * step / steps)) / 2 if self.decay else 1
                for group, rate in zip(optimiser.param_groups, self._rates, strict=True):
                    group["lr"] = rate * scale
                loss = self.network.trajectory_balance(context, weights, generator, self.exploration)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                losses.append(loss.item())
            self._steps_done, self._optimiser_state = step + 1, optimiser.state_dict()
            if losses:
                log(self._steps_done, {"train/trajectory_balance": float(np.mean(losses))})
            yield self._steps_done

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimiser": self._optimiser_state, "steps": self._steps_done}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimiser_state, self._steps_done = state["optimiser"], state["steps"]

    def inspect(self, scenario: Scenario, episodes: int, seed: int) -> dict[str, Any]:
        untrained = copy.copy(self)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derived_seed(seed, "first weights"))
            untrained.network = PlanSampler(*self._shape)
        return {"sampler": fidelity(self, untrained, scenario, episodes, seed)}

    def _batches(self, env: Any, rng: np.random.Generator) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Contexts and rewards, for beliefs that this agent reaches, each with a tolerance of its own."""
        reached: dict[int, list[np.ndarray]] = {}
        shield = self.target.shield
        for delta in np.geomspace(self.training_deltas[0], self.training_deltas[1], _POOL_DELTAS):
            actor = copy.copy(self)  # training must not depend on the options that may change after it
            actor.target = Target(Shield(self.knowledge, delta, shield.plan_horizon, shield.safety_horizon))
            actor.samples = _POOL_SAMPLES
            for turn in rollout(actor, env, rng, rng):
                for profile, values in zip(turn.state.profiles, turn.state.values, strict=True):
                    reached.setdefault(profile, []).append(values)
        profiles = np.array(sorted(reached))
        pools = [np.concatenate(reached[profile], axis=-1) for profile in profiles]
        seats = -(-self.batch_size // len(profiles))
        while True:
            values = np.array([pool.take(rng.integers(pool.shape[-1], size=seats), -1) for pool in pools])
            low, high = np.log(self.training_deltas)
            weights = self.target.weights(values, profiles, np.exp(low + (high - low) * rng.random(seats)))
            open_rows = torch.from_numpy(weights.any(1).ravel())
            yield self.context(values, profiles)[open_rows], as_rows(weights, np.float64)[open_rows]


def _widths(name: str, widths: Any) -> list[int]:
    if not isinstance(widths, list | tuple) or len(widths) > 16:
        raise InputError(f"{name} must list at most 16 layer widths, not {widths!r}")
    return [whole_number(f"a width in {name}", width, 1, 8192) for width in widths]
