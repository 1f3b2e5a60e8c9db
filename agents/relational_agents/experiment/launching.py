"""An experiment's pieces of work as the jobs of a Hydra launcher, such as joblib's or Slurm's."""

import contextlib
import logging
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from relational_agents.experiment.processes import exit_with_parent, limit_threads
from relational_gym.errors import InputError

_FOLDER = ".launcher"  # inside the experiment's, for the launcher's own files


def has_launcher() -> bool:
    """Whether the command names one. In a sweep, the launcher has been used on the experiment itself."""
    if not HydraConfig.initialized():
        return False
    hydra = HydraConfig.get()
    return hydra.mode == RunMode.RUN and not hydra.launcher._target_.endswith("BasicLauncher")


def launches_here() -> bool:
    """Whether the command's launcher starts other processes on this same machine."""
    return HydraConfig.get().launcher._target_.endswith(("JoblibLauncher", "LocalLauncher"))


def launched(pieces: Sequence[Callable[[], None]], threads: int) -> list[str | None]:
    """Run each piece as one job, and wait for them all. Returns each one's error, or None."""
    hydra, loader = HydraConfig.get(), GlobalHydra.instance().config_loader()
    folder = QuotedString(str(Path(hydra.runtime.output_dir, _FOLDER)), Quote.single).with_quotes()
    overrides = [each for each in (*hydra.overrides.hydra, *hydra.overrides.task) if not each.startswith("hydra.mode")]
    config = loader.load_configuration(
        hydra.job.config_name, [*overrides, f"hydra.sweep.dir={folder}"], RunMode.MULTIRUN
    )
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=HydraContext(loader, Callbacks()),
        task_function=partial(_do_piece, pieces, threads, hydra.runtime.cwd, launches_here()),
        config=config,
    )
    handlers = list(logging.root.handlers)  # a launcher puts its own in their place
    try:
        returns = launcher.launch([[f"+piece={index}"] for index in range(len(pieces))], initial_job_idx=0)
    except Exception as error:  # each launcher has errors of its own, for a job that was killed or never queued
        raise InputError(f"the launcher stopped ({error}); finished runs are kept, so repeat the command") from None
    finally:
        logging.root.handlers = handlers
    return [each.return_value for each in returns]


def _do_piece(
    pieces: Sequence[Callable[[], None]], threads: int, project: str, is_local: bool, config: DictConfig
) -> str | None:
    if is_local:
        exit_with_parent()
    limit_threads(threads)
    if project not in sys.path:
        sys.path.insert(0, project)
    try:
        with contextlib.chdir(project):
            pieces[config.piece]()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None
