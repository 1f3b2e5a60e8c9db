"""An agent's episodes, or the offline track's logs, as a Minari dataset."""

import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from relational_gym import __version__
from relational_gym.agent import as_agent
from relational_gym.errors import InputError, whole_number
from relational_gym.evaluation.evaluate import Problem, problem_for
from relational_gym.exports.episodes import Episode, logged_episodes, played_episodes
from relational_gym.model import Scenario
from relational_gym.tasks import LEAVE_CHANCE, Task, load_task

MAX_STEPS = 30_000_000  # they are held in memory, to be shuffled
_HOME = "MINARI_DATASETS_PATH"


def to_minari(
    policy: Any,
    dataset_id: str,
    scenario: Problem | None = None,
    episodes: int = 1000,
    seed: int = 0,
    *,
    progress: Callable[[int], Any] | None = None,
    **options: Any,
) -> Any:
    """Store a policy's episodes among Minari's local datasets, and return the dataset.

    In a scenario they are those that `evaluate` would run, shuffled. In a task they run to their real ends, and meet
    other users than evaluation does. `scenario` and `options` are as in `evaluate`. `progress` is called with 1 for
    each episode stored.
    """
    agent = as_agent(policy)
    problem = problem_for(agent, scenario, **options)
    turns = problem.turns if isinstance(problem, Scenario) else round(1 / LEAVE_CHANCE)
    episodes, seed = whole_number("episodes", episodes, 1, MAX_STEPS // turns), whole_number("seed", seed, 0)
    origin = {
        "seed": seed,
        "sees": list(agent.sees),
        "agent_settings": agent.origin.agent_settings,
        "checkpoint_hash": agent.origin.checkpoint_hash,
    }
    return _store(dataset_id, problem, agent.name, origin, played_episodes(agent, problem, episodes, seed), progress)


def logs_to_minari(
    task: str | Task, dataset_id: str, seed: int = 0, *, progress: Callable[[int], Any] | None = None
) -> Any:
    """Store the logs that the `offline` track gives for a task and seed, and return the dataset. They hold no stage."""
    task, seed = load_task(task), whole_number("seed", seed, 0)
    return _store(dataset_id, task, "offline_logs", {"seed": seed}, logged_episodes(task, seed), progress)


def _store(
    dataset_id: str,
    problem: Scenario | Task,
    name: str,
    origin: dict[str, Any],
    episodes: Iterable[Episode],
    progress: Callable[[int], Any] | None,
) -> Any:
    target, env = new_dataset_path(dataset_id), _recoverable_env(problem)

    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.namespace import create_namespace, list_local_namespaces

    def buffers() -> Iterator[Any]:
        for episode in episodes:
            yield EpisodeBuffer(**episode._asdict())
            if progress:
                progress(1)

    with _staging_home() as home, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`(code_permalink|author|author_email)` is set to None")
        dataset = minari.create_dataset_from_buffers(
            dataset_id,
            buffers(),
            env=env,
            eval_env=env,
            algorithm_name=name,
            description=f"{name} in {problem.name}. infos['cost'][t + 1] is the cost of action t.",
            requirements=[f"relational-gym>={__version__}"],
        )
        dataset.storage.update_metadata({"relational_gym": {"format": 1, "model_hash": problem.hash, **origin}})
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


def _recoverable_env(problem: Scenario | Task) -> gym.Env:
    """Made from plain settings, which is how the dataset will recover it."""
    refusal = InputError(
        f"a dataset could not recover {problem.name}; use a named scenario or task, or one loaded from a saved file"
    )
    try:
        env: Any = gym.make(problem.env_id, **problem.settings)
    except InputError:
        raise refusal from None
    if isinstance(problem, Task):
        same = env.unwrapped.task.hash == problem.hash
    else:
        again, tables = env.unwrapped.scenario, ("weights", "start", "shown_traits", "transitions", "cue_rates")
        same = again.hash == problem.hash and all(
            np.array_equal(getattr(again, key), getattr(problem, key)) for key in tables
        )
    if not same:
        raise refusal
    return env


@contextmanager
def _staging_home() -> Iterator[Path]:
    """Minari writes in place, so it is pointed at a hidden folder until the dataset is whole.

    Exports take turns with that one folder, so each can clear what a killed one left in it.
    """
    from filelock import FileLock
    from minari.storage import get_dataset_path

    home, before = get_dataset_path() / ".relational-gym.partial", os.environ.get(_HOME)
    with FileLock(home.with_suffix(".lock")):
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        os.environ[_HOME] = str(home)
        try:
            yield home
        finally:
            shutil.rmtree(home, ignore_errors=True)
            del os.environ[_HOME]
            if before is not None:
                os.environ[_HOME] = before
