"""The Hydra commands. Heavy imports wait until a job starts, so that `--help` and typos are quick."""

import atexit
import os
import signal
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import hydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from relational_agents.experiment.processes import as_parent
from relational_gym._support.commandline import Terminated, one_line_errors
from relational_gym._support.storage import write_text
from relational_gym.errors import InputError

_CONFIGS = "pkg://relational_agents.conf"


def train() -> None:
    _launch(_train)


def evaluate() -> None:
    _launch(_evaluate)


@hydra.main(version_base="1.3", config_path=_CONFIGS, config_name="train")
def _train(config: DictConfig) -> Any:
    from relational_agents.experiment.dispatch import dispatch

    return dispatch(config, must_train=True)


@hydra.main(version_base="1.3", config_path=_CONFIGS, config_name="evaluate")
def _evaluate(config: DictConfig) -> Any:
    from relational_agents.experiment.dispatch import dispatch

    return dispatch(config, must_train=False)


class KeepSweepRecords(Callback):
    """Hydra replaces a sweep's own records before any job can refuse. If no job then begins, they are put back."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir).resolve()
        paths = [folder / name for name in ("multirun.yaml", "optimization_results.yaml")]
        records = {path: (path.read_text(encoding="utf-8"), path.stat()) for path in paths if path.is_file()}

        def jobs_begun() -> dict[Path, int]:
            return {path: path.stat().st_mtime_ns for path in folder.rglob(".hydra/config.yaml")}

        def restore(before: dict[Path, int]) -> None:
            if jobs_begun() == before:
                for path, (text, stat) in records.items():
                    write_text(path, text)
                    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))

        if records:
            atexit.register(restore, jobs_begun())  # Hydra calls nothing once a job has failed


class FailEmptySearch(Callback):
    """Optuna's sweeper goes on past a failed trial, and would end with status 0 even if none succeeded."""

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        found: Any = OmegaConf.load(Path(config.hydra.sweep.dir, "optimization_results.yaml"))
        if found.get("solutions") == []:
            with one_line_errors():  # Hydra would turn any other exception into a warning
                raise InputError(f"every trial failed; each has a failure.json under {config.hydra.sweep.dir}")


def _interrupt(number: int, frame: object) -> None:
    """Unwind as for Ctrl-C, so that launchers stop their workers and W&B closes its run."""
    raise Terminated


def _launch(command: Callable[[], Any]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and leaves the wording to us
    signal.signal(signal.SIGTERM, _interrupt)
    with one_line_errors(), as_parent():
        own = Path("conf").resolve()
        given = any(argument.startswith(("--config-dir", "-cd")) for argument in sys.argv)
        if own.is_dir() and not given and own != Path(str(files("relational_agents.conf"))).resolve():
            sys.argv[1:1] = ["--config-dir", str(own)]
        try:
            command()
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_reworded(error)) from None
        except Exception as error:
            if type(error).__module__.startswith("yaml"):
                raise InputError(f"cannot read a config file: {error}") from None
            raise


def _reworded(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return f"unknown {group} {name!r}; choose from {', '.join(error.options)}"
    if isinstance(error, OverrideParseException):
        key, _, value = error.override.partition("=")
        hint = f"""; if that is a path or other text, quote it twice: '{key}="{value}"'""" if value else ""
        return f"cannot parse {error.override!r} as KEY=VALUE{hint}"
    cause = error.__cause__
    if isinstance(cause, OmegaConfBaseException) and isinstance(cause.parent_node, DictConfig):
        keys = [str(key) for key in cause.parent_node if key != "hydra" and not str(key).startswith("_")]
        return f"unknown option {cause.full_key!r}; choose from {', '.join(keys) or '(there are none)'}"
    return " ".join(str(error).splitlines()[:2])
