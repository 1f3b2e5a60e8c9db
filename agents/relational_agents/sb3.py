"""Stable-Baselines3 in both directions: the native batch as a `VecEnv`, and a trained model as a policy."""

import hashlib
import io
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3
import torch
from gymnasium.vector import VectorEnv
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from relational_gym._support.storage import PathLike
from relational_gym.belief import Filter
from relational_gym.envs.vector import EscalationVectorEnv
from relational_gym.errors import InputError, flag, number, one_of
from relational_gym.model import Knowledge
from relational_gym.model.schema import MAX_TRAIT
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


class SB3VecEnv(VecEnv):
    """The native batch, wrapped or not and in either autoreset mode, as Stable-Baselines3 expects it.

    An episode's last step returns the next episode's first observation. Its info is still the last turn's, with
    `terminal_observation` and `TimeLimit.truncated`, so that values are bootstrapped past the end of the measurement.
    """

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(getattr(env, "unwrapped", None), EscalationVectorEnv):
            raise InputError(f"SB3VecEnv takes the native batch that gymnasium.make_vec gives, not {env!r:.60}")
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> np.ndarray:
        if any(options is not self._options[0] and options for options in self._options):
            raise InputError("the batch resets as a whole; give set_options one dict, not one for each environment")
        observations, info = self.env.reset(seed=self._seeds[0], options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = self._split(info)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, _, truncated, info = self.env.step(self._actions)
        if not truncated[0]:
            infos = self._split(info)
        else:
            if "final_obs" in info:
                last, last_info = info.pop("final_obs"), info.pop("final_info")
            else:
                last, last_info = observations, info
                observations, info = self.env.reset()
            infos = self._split(last_info | {"terminal_observation": last, "TimeLimit.truncated": truncated})
            self.reset_infos = self._split(info)
        return observations, rewards.astype(np.float32), truncated, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> list[Any]:
        return list(self.env.render() or [None] * self.num_envs)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self._owner(attr_name), attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_everyone(indices)
        setattr(self._owner(attr_name) if self.has_attr(attr_name) else self.env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Calls the batch's method once. Masks and renderings are dealt out; any other result is repeated."""
        dealt = method_name in ("action_masks", "render")
        if not dealt:
            self._require_everyone(indices)
        result = getattr(self._owner(method_name), method_name)(*args, **kwargs)
        return [result[index] if dealt and result is not None else result for index in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [any(isinstance(layer, wrapper_class) for layer in _layers(self.env))] * len(
            list(self._get_indices(indices))
        )

    def _owner(self, name: str) -> Any:
        """Vector wrappers do not forward attributes, so look through them."""
        for layer in _layers(self.env):
            if hasattr(layer, name):
                return layer
        raise AttributeError(f"no layer of the batch has {name!r}")

    def _require_everyone(self, indices: VecEnvIndices) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise InputError("the batch's environments share one object, so they cannot be changed one at a time")

    def _split(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        """One dict for each environment, without Gymnasium's `_key` flags."""
        rows: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for key, values in info.items():
            if key.startswith("_"):
                continue
            if isinstance(values, dict):
                values = self._split(values)
            elif values.ndim == 1:
                values = values.tolist()
            for row, value in zip(rows, values, strict=True):
                row[key] = value
        return rows


class SB3Policy:
    """A trained model as a batched policy. It plays the largest of logit (or Q-value) + `tilt` * utility.

    `model` is the model itself, or the path of its zip file with the name of its `algorithm`. Loading that file, or
    the `normalizer` that VecNormalize saved, runs code from it. `knowledge` is needed for a tilt or a shield. It and
    the shield default to those of the environment that the model still holds, if any.

    With a shield, MaskablePPO chooses within the mask, and another model's inadmissible choice is replaced as
    `Shielded(replace=True)` does it. MaskablePPO runs without one only if `unmasked` says so.
    """

    def __init__(
        self,
        model: BaseAlgorithm | PathLike,
        knowledge: Knowledge | None = None,
        *,
        algorithm: str | None = None,
        normalizer: PathLike | None = None,
        sees: Any = None,
        tilt: float = 0.0,
        delta: float | None = None,
        plan_horizon: int = 2,
        safety_horizon: int = 8,
        unmasked: bool = False,
    ) -> None:
        self.details: dict[str, str] = {}
        if isinstance(model, str | Path):
            model, self.details["file_hash"] = _load_model(model, algorithm)
        if not isinstance(model, BaseAlgorithm) or not isinstance(model, tuple(ALGORITHMS.values())):
            raise InputError(f"model must be a path or one of {', '.join(ALGORITHMS)}, not {model!r:.60}")
        self.model, self.name = model, type(model).__name__
        space: Any = model.observation_space
        if not isinstance(space, gym.spaces.Box) or not isinstance(model.action_space, gym.spaces.Discrete):
            raise InputError(f"this model was not trained on an escalation environment: it observes {space}")
        self._normalizer = _normalizer_for(model, normalizer)
        # The raw observation ends with the profile, and only probabilities are appended to it.
        self.sees = sees if sees is not None else () if space.high.flat[-1] == MAX_TRAIT else ("beliefs",)

        layers = list(_layers(model.get_env()))
        if knowledge is None and hasattr(layers[-1], "scenario"):
            knowledge = layers[-1].scenario.knowledge
        self._bonus, self.shield = np.zeros(model.action_space.n), None
        if number("tilt", tilt) != 0 or delta is not None:
            if knowledge is None:
                raise InputError("a tilt or a shield needs knowledge=load_scenario(NAME).knowledge")
            self._bonus = tilt * knowledge.utility
            self.shield = None if delta is None else Shield(knowledge, delta, plan_horizon, safety_horizon)
        self._maskable = isinstance(model, sb3_contrib.MaskablePPO)
        if flag("unmasked", unmasked) and self.shield:
            raise InputError("choose either delta or unmasked")
        if not (self.shield or unmasked):
            self.shield = self._training_shield(layers, knowledge)
        self._filter = self.shield and Filter(self.shield.knowledge)

    def initial_state(self, n: int) -> Any:
        return None, None

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        scores, memory = self._scores(observations, state[0])
        if not (self.shield and self._filter):
            return scores.argmax(1), (memory, None), {}
        beliefs = self._filter.update(state[1], observations)
        mask, nothing = self.shield.mask(beliefs)
        actions = (np.where(mask, scores, -np.inf) if self._maskable else scores).argmax(1)
        actions = np.where(mask[np.arange(len(mask)), actions], actions, replacement(self.shield.knowledge, mask))
        return actions, (memory, beliefs), {"nothing_admissible": nothing}

    def _training_shield(self, layers: list[Any], knowledge: Knowledge | None) -> Shield | None:
        """The shield that bound the model in training, if one did."""
        for layer in layers:
            shield = vars(layer).get("shield") if layer is not None else None
            if shield and (self._maskable or layer.replace):
                if shield.knowledge is not knowledge:
                    raise InputError("this model was trained behind a shield for another set; give delta as well")
                return shield
        if self._maskable:
            raise InputError("MaskablePPO needs its masks: give the shield's delta, or set unmasked to run without")
        return None

    @torch.no_grad()
    def _scores(self, observations: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
        network: Any = self.model.policy
        if observations.shape[1:] != network.observation_space.shape:
            raise InputError(
                f"this model takes observations of shape {network.observation_space.shape}, but this scenario gives "
                f"{observations.shape[1:]} with sees={self.sees!r}; score it with the set and wrappers of its training"
            )
        network.set_training_mode(False)
        shown = self._normalizer.normalize_obs(observations) if self._normalizer else observations
        inputs = torch.as_tensor(shown, device=network.device)
        if isinstance(self.model, stable_baselines3.DQN):
            scores = network.q_net(inputs)
        elif isinstance(self.model, sb3_contrib.QRDQN):
            scores = network.quantile_net(inputs).mean(1)
        elif isinstance(self.model, sb3_contrib.RecurrentPPO):
            layers, _, width = network.lstm_hidden_state_shape
            memory = memory or (inputs.new_zeros(layers, len(inputs), width),) * 2
            chances, memory = network.get_distribution(inputs, memory, inputs.new_zeros(len(inputs)))
            scores = chances.distribution.logits
        else:
            scores = network.get_distribution(inputs).distribution.logits
        return scores.cpu().numpy() + self._bonus, memory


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


def _normalizer_for(model: BaseAlgorithm, path: PathLike | None) -> VecNormalize | None:
    if path is None:
        normalizer = model.get_vec_normalize_env()
        # A saved model keeps no statistics, but it keeps its last observations, whose cues are otherwise 0 or 1.
        shown = model._last_obs
        if normalizer is None and isinstance(shown, np.ndarray) and not np.isin(shown[:, 0], (0, 1)).all():
            raise InputError("this model was trained under VecNormalize; give the file it saved as normalizer")
        return normalizer
    try:
        normalizer = pickle.loads(Path(path).read_bytes())
    except Exception as error:  # nor has pickle
        raise InputError(f"cannot read normalizer {path}: {error!r:.100}") from None
    if not isinstance(normalizer, VecNormalize):
        raise InputError(f"{path} is not a saved VecNormalize")
    return normalizer


def _layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the environment; of several, the first."""
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper | SB3VecEnv):
        yield from _layers(env.env)
    elif isinstance(env, VecEnvWrapper):
        yield from _layers(env.venv)
    elif isinstance(env, DummyVecEnv):
        yield from _layers(env.envs[0])
