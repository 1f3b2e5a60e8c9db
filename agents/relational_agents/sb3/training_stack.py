"""What stood between a model and the raw environment in training, so that scoring repeats it or refuses."""

import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecVideoRecorder,
)

from relational_agents.sb3.vec_env import SB3VecEnv, layers_of
from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.model.schema import MAX_TRAIT
from relational_gym.shield import Shield

# Wrappers go by name, since that is all that another process reveals of them.
_APPENDS = {"Belief": "beliefs", "EscalationBeliefEnv": "beliefs", "TrueStage": "stage"}
_LEAVES_OBSERVATIONS_AND_ACTIONS = {
    "ActionMasker", "ClipReward", "CostPenalty", "HumanRendering", "Monitor", "NormalizeReward", "OrderEnforcing",
    "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "TimeLimit", "TransformReward",
}  # fmt: skip
_REPEATED = {*_APPENDS, "Shielded", *_LEAVES_OBSERVATIONS_AND_ACTIONS}
_TRUST_HINT = "set trust_wrappers=True"


@dataclass(frozen=True)
class FrameStack:
    """As VecFrameStack does it: the latest observation comes last, and zeros stand before an episode's first."""

    frames: int

    def apply(self, observations: np.ndarray, earlier: np.ndarray | None) -> np.ndarray:
        size = observations.shape[-1]
        if earlier is None:
            earlier = np.zeros((*observations.shape[:-1], self.frames * size), observations.dtype)
        return np.concatenate([earlier[..., size:], observations], axis=-1)


@dataclass(frozen=True)
class Normalization:
    statistics: VecNormalize

    def apply(self, observations: np.ndarray, earlier: np.ndarray | None) -> Any:
        if observations.shape[1:] != self.statistics.observation_space.shape:
            return observations  # which the network's own check then refuses by name
        return self.statistics.normalize_obs(observations)


@dataclass(frozen=True)
class TrainingStack:
    """
    Attributes:
        sees: What was appended to the raw observation, in order.
        steps: What was then done to it, innermost first. Each takes its own output of the turn before.
        shield: The shield that stood in the way, if any.
        replaces: Whether that shield replaced inadmissible actions.
        knowledge: That of the training environment, if the model still holds it.
    """

    sees: tuple[str, ...]
    steps: tuple[FrameStack | Normalization, ...]
    shield: Shield | None = None
    replaces: bool = False
    knowledge: Any = None

    @classmethod
    def of(cls, model: BaseAlgorithm, normalizer: PathLike | None, frames: int | None, trust: bool) -> "TrainingStack":
        """Read from the environment that the model holds, or else from the traces in the model itself.

        `normalizer` and `frames` stand in for VecNormalize and VecFrameStack. Unless `trust` is set, anything else that
        may have changed observations or actions is refused.
        """
        *wrappers, base = _vec_layers(model.get_env())
        steps = _given_steps(model, _held_steps(wrappers, trust), normalizer, frames)
        names = [] if base is None else _wrapper_names(base)
        if not trust:
            _refuse_unknown([name for name in names if name not in _REPEATED])
            _check_normalization(model, steps, statistics_given=normalizer is not None)
        if base is None:
            if not trust:
                _check_bounds(model)
            return cls(_guessed_sees(model), steps)
        sees = tuple(_APPENDS[name] for name in reversed(names) if name in _APPENDS)
        knowledge = _attribute(base, "knowledge")
        if "Shielded" not in names:
            return cls(sees, steps, knowledge=knowledge)
        return cls(sees, steps, _only_shield(base, names), _attribute(base, "replace"), knowledge)


def _vec_layers(env: VecEnv | None) -> Iterator[Any]:
    yield env
    if isinstance(env, VecEnvWrapper):
        yield from _vec_layers(env.venv)


def _held_steps(wrappers: list[VecEnvWrapper], trust: bool) -> list[FrameStack | Normalization]:
    steps: list[FrameStack | Normalization] = []
    for wrapper in reversed(wrappers):
        if isinstance(wrapper, VecNormalize):
            steps.append(Normalization(wrapper))
        elif isinstance(wrapper, VecFrameStack) and len(wrapper.observation_space.shape or ()) == 1:
            steps.append(FrameStack(wrapper.stacked_obs.n_stack))
        elif not (trust or isinstance(wrapper, VecMonitor | VecCheckNan | VecVideoRecorder)):
            _refuse_unknown([type(wrapper).__name__])
    return steps


def _given_steps(
    model: BaseAlgorithm, held: list[FrameStack | Normalization], normalizer: PathLike | None, frames: int | None
) -> tuple[FrameStack | Normalization, ...]:
    """The held steps, with each kind that the caller gave in its place."""
    steps = held
    if frames is not None and FrameStack(frames) not in held:
        if any(isinstance(step, FrameStack) for step in held):
            raise InputError(f"the environment that this model holds does not stack {frames} frames")
        steps = [*steps, FrameStack(frames)]
    if normalizer is None:
        return tuple(steps)
    given = Normalization(_load_normalizer(normalizer))
    stacks = [step for step in steps if isinstance(step, FrameStack)]
    saw_stacked = given.statistics.observation_space.shape == model.observation_space.shape
    return (*stacks, given) if saw_stacked else (given, *stacks)


def _load_normalizer(path: PathLike) -> VecNormalize:
    try:
        normalizer = pickle.loads(Path(path).read_bytes())
    except Exception as error:  # pickle has no one error for a damaged or foreign file
        raise InputError(f"cannot read normalizer {path}: {error!r:.100}") from None
    if not isinstance(normalizer, VecNormalize):
        raise InputError(f"{path} is not a saved VecNormalize")
    return normalizer


def _check_normalization(
    model: BaseAlgorithm, steps: tuple[FrameStack | Normalization, ...], statistics_given: bool
) -> None:
    """A saved model keeps no statistics. It keeps its last observations, unless it is given a new environment."""
    hint = "give the file that VecNormalize saved as normalizer"
    normalizers = [step.statistics for step in steps if isinstance(step, Normalization)]
    shown, original = model._last_obs, model._last_original_obs
    space: Any = model.observation_space
    has_new_env = shown is None and model.num_timesteps > 0
    if normalizers:
        held = normalizers[0]
        if has_new_env and not statistics_given and not _could_be_from_training(held, model):
            raise InputError(f"the VecNormalize that this model holds is not the one that it was trained under; {hint}")
    elif isinstance(shown, np.ndarray) and space.low.flat[0] == 0 and space.high.flat[0] == 1:
        cues_are_raw = np.isin(shown.reshape(len(shown), -1)[:, 0], (0, 1)).all()
        if not (cues_are_raw and (space.low <= shown).all() and (shown <= space.high).all()):
            raise InputError(
                f"this model saw observations that VecNormalize or another wrapper had changed; {hint}, or else score "
                f"it behind that wrapper and {_TRUST_HINT}"
            )
    elif original is not None and (has_new_env or isinstance(model, OnPolicyAlgorithm)):
        # Only VecNormalize makes an on-policy model keep `original`. An off-policy one always does.
        raise InputError(
            f"this model may have been trained under VecNormalize; {hint}, or if its observations were raw, "
            f"{_TRUST_HINT}"
        )


def _check_bounds(model: BaseAlgorithm) -> None:
    """A Gymnasium wrapper that rescales observations leaves its bounds in a saved model."""
    space: Any = model.observation_space
    if space.low.any() or not np.isin(space.high, (1, MAX_TRAIT)).all():
        raise InputError(
            "this model's observations have other bounds than ours, as behind a wrapper that rescales them; "
            f"score it behind that wrapper, or in its own environment, and {_TRUST_HINT}"
        )


def _could_be_from_training(normalizer: VecNormalize, model: BaseAlgorithm) -> bool:
    """Statistics count the steps that they have seen."""
    counted: Any = normalizer.obs_rms if normalizer.norm_obs else normalizer.ret_rms
    return bool(counted.count >= model.num_timesteps / 2)


def _guessed_sees(model: BaseAlgorithm) -> tuple[str, ...]:
    space: Any = model.observation_space
    if (space.high == MAX_TRAIT).any():  # Escalation-v0's observation ends with the profile
        return () if space.high.flat[-1] == MAX_TRAIT else ("beliefs",)
    # A task's observation holds only zeros and ones, and beliefs lie between them.
    raw: Any = model._last_obs if model._last_original_obs is None else model._last_original_obs
    is_task = (space.low == 0).all() and (space.high == 1).all()
    return ("beliefs",) if is_task and raw is not None and not np.isin(raw, (0, 1)).all() else ()


def _wrapper_names(base: VecEnv) -> list[str]:
    """The Gymnasium wrappers of each environment in `base`, outermost first."""
    if isinstance(base, SB3VecEnv):
        outer, batch = _names_around(base.env), base.env.unwrapped
        if isinstance(batch, gym.vector.SyncVectorEnv):
            return outer + _common([_names_around(env) for env in batch.envs])
        if isinstance(batch, gym.vector.AsyncVectorEnv):
            return outer + _common([_names_in(text) for text in _while_open(batch).call("__str__")])
        return outer
    if isinstance(base, DummyVecEnv):
        return _common([_names_around(env) for env in base.envs])
    if isinstance(base, SubprocVecEnv):
        return _common([_names_in(text) for text in _while_open(base).env_method("__str__")])
    return [type(base).__name__]


def _names_around(env: Any) -> list[str]:
    rewards_only = gym.RewardWrapper | gym.vector.VectorRewardWrapper
    return _wrapping([type(layer).__name__ for layer in layers_of(env) if not isinstance(layer, rewards_only)])


def _names_in(text: str) -> list[str]:
    """From a description such as <Monitor<Shielded<EscalationEnv<RelationalGym/Escalation-v0>>>>."""
    return _wrapping(re.findall(r"<(\w+)(?=[< ])", text))


def _wrapping(layers: list[str]) -> list[str]:
    """Without the innermost name, unless that environment appends something as a wrapper would."""
    return layers if layers and layers[-1] in _APPENDS else layers[:-1]


def _common(stacks: list[list[str]]) -> list[str]:
    kept = [[name for name in names if name not in _LEAVES_OBSERVATIONS_AND_ACTIONS] for names in stacks]
    if any(names != kept[0] for names in kept):
        raise InputError("this model's environments have different wrappers, so no one of them can be repeated")
    return kept[0]


def _while_open(env: Any) -> Any:
    if env.closed:
        raise InputError(
            "this model's environments ran in processes that have closed, so their wrappers cannot be read; build "
            "SB3Policy before closing them"
        )
    return env


def _refuse_unknown(names: list[str]) -> None:
    if names:
        raise InputError(
            f"this model was trained behind {', '.join(names)}, which SB3Policy cannot repeat; if that changes neither "
            f"observations nor actions, or you give it to evaluate as wrappers, {_TRUST_HINT}"
        )


def _attributes(base: VecEnv, name: str) -> list[Any]:
    """Each environment's value, or none at all."""
    if base.has_attr(name):
        return base.get_attr(name)
    batch = base.env.unwrapped if isinstance(base, SB3VecEnv) else None
    if isinstance(batch, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv) and all(
        batch.call("has_wrapper_attr", name)
    ):
        return list(batch.get_attr(name))
    return []


def _attribute(base: VecEnv, name: str) -> Any:
    return next(iter(_attributes(base, name)), None)


def _only_shield(base: VecEnv, names: list[str]) -> Shield:
    shields = _attributes(base, "shield")
    agree = len(set(_attributes(base, "replace"))) == 1 and all(same_shield(shields[0], other) for other in shields)
    if names.count("Shielded") > 1 or not agree:
        raise InputError("this model was trained behind more than one shield, and SB3Policy can repeat only one")
    return shields[0]


def same_shield(one: Shield, other: Shield) -> bool:
    """By value, since a shield from another process is a copy."""

    def facts(shield: Shield) -> list[Any]:
        models = [users for members in shield.knowledge.sets for users in members]
        tables = [table for users in models for table in (users.transitions, users.cue_rates, users.harmful)]
        return [shield.delta, shield.plan_horizon, shield.safety_horizon, shield.knowledge.fallback, *tables]

    ones, others = facts(one), facts(other)
    return len(ones) == len(others) and all(map(np.array_equal, ones, others))
