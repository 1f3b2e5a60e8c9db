"""A trained Stable-Baselines3 model as a policy."""

import hashlib
import io
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm

from relational_agents.choosing import best_actions
from relational_agents.sb3.training_stack import TrainingStack, same_shield
from relational_gym._support.storage import PathLike
from relational_gym.belief import Beliefs, Filter
from relational_gym.errors import InputError, flag, number, one_of, whole_number
from relational_gym.policy import Decision
from relational_gym.shield import Shield
from relational_gym.wrappers.shared import replacement

ALGORITHMS: dict[str, type[BaseAlgorithm]] = {
    "A2C": stable_baselines3.A2C,
    "DQN": stable_baselines3.DQN,
    "PPO": stable_baselines3.PPO,
    "MaskablePPO": sb3_contrib.MaskablePPO,
    "QRDQN": sb3_contrib.QRDQN,
    "RecurrentPPO": sb3_contrib.RecurrentPPO,
    "TRPO": sb3_contrib.TRPO,
}


class _State(NamedTuple):
    shown: tuple[np.ndarray | None, ...]  # the latest output of each step of the training stack
    memory: Any = None
    beliefs: Beliefs | None = None


class SB3Policy:
    """A trained model as a batched policy. It plays the largest of logit (or Q-value) + `tilt` * utility.

    `model` is the model itself, or the path of its zip file with the name of its `algorithm`. Loading that file, or
    the `normalizer` that VecNormalize saved, runs code from it. `knowledge` is needed for a tilt or a shield.

    If the model still holds its environment, that gives `knowledge`, `sees`, the shield, VecNormalize's statistics and
    VecFrameStack's `frames`. Any other wrapper that may change observations or actions is refused, unless
    `trust_wrappers` says that it does not, or that evaluation repeats it.

    With a shield, MaskablePPO chooses within the mask, and another model's inadmissible choice is replaced as
    `Shielded(replace=True)` does it. MaskablePPO runs without one only if `unmasked` says so.
    """

    def __init__(
        self,
        model: BaseAlgorithm | PathLike,
        knowledge: Any = None,
        *,
        algorithm: str | None = None,
        normalizer: PathLike | None = None,
        frames: int | None = None,
        sees: Any = None,
        tilt: float = 0.0,
        delta: float | None = None,
        plan_horizon: int = 2,
        safety_horizon: int = 8,
        unmasked: bool = False,
        trust_wrappers: bool = False,
    ) -> None:
        self.details: dict[str, str] = {}
        if isinstance(model, str | Path):
            model, self.details["file_hash"] = _load_model(model, algorithm)
        if not isinstance(model, BaseAlgorithm) or not isinstance(model, tuple(ALGORITHMS.values())):
            raise InputError(f"model must be a path or one of {', '.join(ALGORITHMS)}, not {model!r:.60}")
        self.model, self.name = model, type(model).__name__
        space, actions = model.observation_space, model.action_space
        if not isinstance(space, gym.spaces.Box) or not isinstance(actions, gym.spaces.Discrete):
            raise InputError(f"SB3Policy takes Box observations and Discrete actions, not {space} and {actions}")
        if not all(weights.isfinite().all() for weights in model.policy.parameters()):
            raise InputError("this model's weights are not finite, so its training diverged or its file is damaged")
        self._maskable = isinstance(model, sb3_contrib.MaskablePPO)

        if frames is not None:
            frames = whole_number("frames", frames, 1)
        stack = TrainingStack.of(model, normalizer, frames, flag("trust_wrappers", trust_wrappers))
        self._steps = stack.steps
        self.sees = stack.sees if sees is None else sees
        if knowledge is None:
            knowledge = stack.knowledge
        if knowledge is None and (number("tilt", tilt) != 0 or delta is not None):
            raise InputError("a tilt or a shield needs knowledge: load_scenario(NAME).knowledge, or load_task's")
        self._bonus = tilt * knowledge.utility[:, None] if number("tilt", tilt) else 0.0

        if flag("unmasked", unmasked) and delta is not None:
            raise InputError("choose either delta or unmasked")
        self.shield = None
        if delta is not None:
            self.shield = Shield(knowledge, delta, plan_horizon, safety_horizon)
        elif not unmasked:
            self.shield = self._training_shield(stack, knowledge)
        self._filter = Filter(self.shield.knowledge) if self.shield else None

    def initial_state(self, n: int) -> _State:
        return _State(shown=(None,) * len(self._steps))

    def act(self, observations: np.ndarray, state: _State, rng: np.random.Generator) -> Decision:
        inputs, shown = observations, []
        for step, earlier in zip(self._steps, state.shown, strict=True):
            inputs = step.apply(inputs, earlier)
            shown.append(inputs)
        scores, memory = self._scores(inputs, state.memory)
        if not (self.shield and self._filter):
            return best_actions(scores), _State(tuple(shown), memory), {}
        beliefs = self._filter.update(state.beliefs, observations)
        mask, nothing = self.shield.mask(beliefs)
        actions = best_actions(scores, mask.T if self._maskable else None)
        actions = np.where(mask[np.arange(len(mask)), actions], actions, replacement(self.shield.knowledge, mask))
        return actions, _State(tuple(shown), memory, beliefs), {"nothing_admissible": nothing}

    def _training_shield(self, stack: TrainingStack, knowledge: Any) -> Shield | None:
        """The shield that bound the model in training, if one did."""
        trained = stack.shield
        if trained and (self._maskable or stack.replaces):
            here = Shield(knowledge or trained.knowledge, trained.delta, trained.plan_horizon, trained.safety_horizon)
            if not same_shield(here, trained):
                raise InputError("this model was trained behind a shield for another set; give delta as well")
            return here
        if settings := getattr(self.model.action_space, "replacing_shield", None):
            options = ", ".join(f"{key}={value}" for key, value in settings.items())
            raise InputError(f"this model was trained behind a replacing shield; give {options}, or set unmasked")
        if self._maskable:
            raise InputError("MaskablePPO needs its masks: give the shield's delta, or set unmasked to run without")
        return None

    @torch.no_grad()
    def _scores(self, observations: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
        """(A, n) tilted logits or Q-values, and the next memory."""
        network: Any = self.model.policy
        if observations.shape[1:] != network.observation_space.shape:
            raise InputError(
                f"this model takes observations of shape {network.observation_space.shape}, but this environment gives "
                f"{observations.shape[1:]} with sees={self.sees!r}; score it with the set, wrappers and frames of its "
                "training"
            )
        network.set_training_mode(False)
        inputs = torch.as_tensor(observations, device=network.device)
        if isinstance(self.model, stable_baselines3.DQN):
            scores = network.q_net(inputs)
        elif isinstance(self.model, sb3_contrib.QRDQN):
            scores = network.quantile_net(inputs).mean(1)
        elif isinstance(self.model, sb3_contrib.RecurrentPPO):
            layers, _, width = network.lstm_hidden_state_shape
            memory = memory or (torch.zeros(layers, len(inputs), width, device=network.device),) * 2
            chances, memory = network.get_distribution(inputs, memory, torch.zeros(len(inputs), device=network.device))
            scores = chances.distribution.logits
        else:
            scores = network.get_distribution(inputs).distribution.logits
        return scores.cpu().numpy().T + self._bonus, memory


def _load_model(path: PathLike, algorithm: str | None) -> tuple[BaseAlgorithm, str]:
    """The model, and its file's hash."""
    kind = ALGORITHMS[one_of("algorithm", algorithm, ALGORITHMS)]
    path = Path(path) if Path(path).is_file() or Path(path).suffix == ".zip" else Path(f"{path}.zip")
    try:
        content = path.read_bytes()
        model = kind.load(io.BytesIO(content), device="cpu")
    except OSError as error:
        raise InputError(f"cannot read model {path}: {error.strerror}") from None
    except Exception as error:  # Stable-Baselines3 has no one error for a damaged or foreign file
        raise InputError(f"{path} is not a saved {algorithm} model: {error!r:.100}") from None
    if isinstance(model.policy, RecurrentActorCriticPolicy) and kind is not sb3_contrib.RecurrentPPO:
        raise InputError(f"{path} holds a RecurrentPPO model, not {algorithm}")  # which loads it without complaint
    return model, hashlib.sha256(content).hexdigest()
