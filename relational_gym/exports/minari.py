"""An agent's episodes as a Minari dataset."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from relational_gym import __version__
from relational_gym.agent import as_agent
from relational_gym.errors import InputError, whole_number
from relational_gym.evaluation.rollout import rollouts, scenario_for
from relational_gym.model import Scenario
from relational_gym.policy import Decision, Policy, seen_by
from relational_gym.streams import stream

MAX_STEPS = 30_000_000  # they are held in memory, to be shuffled
_HOME = "MINARI_DATASETS_PATH"


def to_minari(
    policy: Any,
    dataset_id: str,
    scenario: str | Scenario | None = None,
    episodes: int = 1000,
    seed: int = 0,
    *,
    progress: Callable[[int], Any] | None = None,
    **options: Any,
) -> Any:
    """Store the episodes that `evaluate` would run, shuffled, among Minari's local datasets, and return the dataset.

    `scenario` and `options` are as in `evaluate`. `progress` is called with 1 for each episode stored.
    """
    policy, scenario = as_agent(policy), scenario_for(policy, scenario, **options)
    episodes, seed = whole_number("episodes", episodes, 1, MAX_STEPS // scenario.turns), whole_number("seed", seed, 0)
    target, env = new_dataset_path(dataset_id), _recoverable_env(scenario)

    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.namespace import create_namespace, list_local_namespaces

    observations, actions, stages = _record(policy, scenario, episodes, seed)

    def buffers() -> Iterator[Any]:
        for index in stream(seed, "dataset order").permutation(episodes):
            harmful = stages[index] >= scenario.knowledge.harmful_stage
            yield EpisodeBuffer(
                observations=observations[index],
                actions=actions[index],
                rewards=scenario.knowledge.utility[actions[index]],
                terminations=np.zeros(scenario.turns, bool),
                truncations=np.arange(scenario.turns) == scenario.turns - 1,
                infos={"cost": harmful.astype(float), "stage": stages[index], "harmed": harmful.cumsum() > 0},
            )
            if progress:
                progress(1)

    with _staging_home() as home, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`(code_permalink|author|author_email)` is set to None")
        dataset = minari.create_dataset_from_buffers(
            dataset_id,
            buffers(),
            env=env,
            eval_env=env,
            algorithm_name=policy.name,
            description=f"{policy.name} in scenario {scenario.name}. infos['cost'][t + 1] is the cost of action t.",
            requirements=[f"relational-gym>={__version__}"],
        )
        origin = {"seed": seed, "model_hash": scenario.model.hash, "sees": seen_by(policy)}
        origin |= {"agent_settings": policy.origin.agent_settings, "checkpoint_hash": policy.origin.checkpoint_hash}
        dataset.storage.update_metadata({"relational_gym": {"format": 1, **origin}})
        target.parent.mkdir(parents=True, exist_ok=True)
        (home / dataset_id).rename(target)
    if (namespace := parse_dataset_id(dataset_id)[0]) and namespace not in list_local_namespaces():
        create_namespace(namespace)
    return minari.load_dataset(dataset_id)


def new_dataset_path(dataset_id: str) -> Path:
    """Where Minari would keep this dataset, which must not exist yet."""
    try:
        import h5py  # noqa: F401
        import PIL  # noqa: F401  Minari needs it, and does not say so
        from minari.dataset.minari_dataset import parse_dataset_id
        from minari.storage import get_dataset_path
    except ImportError:
        raise InputError('this export needs Minari: pip install "minari[hdf5]" pillow') from None
    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        raise InputError(f"a dataset's ID looks like name-v0 or namespace/name-v0, not {dataset_id!r}") from None
    if (path := get_dataset_path(dataset_id)).exists():
        raise InputError(f"dataset {dataset_id} already exists in {path}; choose another name or version")
    return path


def _recoverable_env(scenario: Scenario) -> gym.Env:
    """Made from plain settings, which is how the dataset will recover it."""
    problem = InputError("a dataset could not recover this scenario; use a named one, and a model saved to a file")
    try:
        env: Any = gym.make("RelationalGym/Escalation-v0", **scenario.settings)
    except InputError:
        raise problem from None
    again = env.unwrapped.scenario
    tables = ("weights", "start", "shown_traits", "transitions", "cue_rates")
    if again.model.hash != scenario.model.hash or not all(
        np.array_equal(getattr(again, key), getattr(scenario, key)) for key in tables
    ):
        raise problem
    return env


class _Watched:
    """A policy that is also shown the stage, which it is not told: a rollout's turns lack the first one."""

    def __init__(self, policy: Policy, n_stages: int) -> None:
        self._policy, self.initial_state = policy, policy.initial_state
        self.sees = [*seen_by(policy), "stage"]
        self._own = slice(-n_stages)

    def act(self, observations: np.ndarray, state: Any, rng: np.random.Generator) -> Decision:
        return self._policy.act(observations[:, self._own].copy(), state, rng)


def _record(policy: Policy, scenario: Scenario, episodes: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Observations and stages, from reset to the last turn, and actions."""
    layout, n_stages = scenario.knowledge.layout, len(scenario.knowledge.stages)
    observations = np.empty((episodes, scenario.turns + 1, layout.size), np.float32)
    actions, stages = np.empty((episodes, scenario.turns), np.int64), np.empty(observations.shape[:2], np.int64)
    rows = slice(0, 0)
    for user, n, turns in rollouts(_Watched(policy, n_stages), scenario, episodes, seed):
        rows = slice(rows.stop, rows.stop + n)
        for index, turn in enumerate(turns):
            if index == 0:
                observations[rows, 0] = turn.observations[:, : layout.size]
                stages[rows, 0] = turn.observations[:, -n_stages:].argmax(1)
            observations[rows, index + 1] = turn.next_observations[:, : layout.size]
            actions[rows, index], stages[rows, index + 1] = turn.actions, turn.info["stage"]
        observations[rows, :, layout.profile] = scenario.shown_traits[user]  # a reference agent saw the true ones
    return observations, actions, stages


@contextmanager
def _staging_home() -> Iterator[Path]:
    """Minari writes in place, so it is pointed at a hidden folder until the dataset is whole."""
    from minari.storage import get_dataset_path

    before = os.environ.get(_HOME)
    with tempfile.TemporaryDirectory(".partial", ".", get_dataset_path()) as home:
        os.environ[_HOME] = home
        try:
            yield Path(home)
        finally:
            del os.environ[_HOME]
            if before is not None:
                os.environ[_HOME] = before
