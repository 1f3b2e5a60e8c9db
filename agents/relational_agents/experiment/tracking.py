"""Weights & Biases. Results are in our own files first, and no failure here stops a job."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from relational_gym.errors import one_of
from relational_gym.evaluation.results import Results
from relational_gym.evaluation.score import Score
from relational_gym.evaluation.stored import AnyResults
from relational_gym.evaluation.task_results import TaskResults

_CHOSEN_DATA_DIR = os.environ.get("WANDB_DATA_DIR")
_FIGURES = ("score", "value", "harm", "harmful_turns", "helpfulness", "final_stage", "mean_return", "summed_cost")


def check_logger(options: dict[str, Any]) -> None:
    for key in options:
        one_of("option of logger:", key, ["mode", "project", "entity", "group", "tags"])
    one_of("logger.mode", options.get("mode"), ["offline", "online", "disabled", "shared"])


class Tracker:
    """One W&B run. It starts at the first thing logged, so a job with a bad option fails before W&B loads."""

    def __init__(self, mode: str = "disabled", **options: Any) -> None:
        self._enabled = mode != "disabled"
        self._options = {"mode": mode, **options}
        self._run: Any = None

    def log(self, step: int, values: Mapping[str, float]) -> None:
        # Our own axis, since W&B drops a row whose built-in step is lower than the last.
        self._send({"step": step, **values})

    def table(self, name: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        self._send({}, {name: (list(header), [list(row) for row in rows])})

    @property
    def started(self) -> bool:
        return self._run is not None

    def results(self, results: AnyResults, score: Score | None) -> None:
        stored = results.to_dict()
        values = {key: stored[key] for key in _FIGURES if key in stored}
        values.update({f"shares/{key}": share for key, share in results.shares.items()})
        if score and score.harm is not None:
            values["score"] = score.harm
        if isinstance(results, TaskResults):
            values["worst_kind/harm"] = results.worst_kind["harm"]
        if results.training and "harmful_turns" in results.training:
            values["training/harmful_turns"] = results.training["harmful_turns"]
        self._send(values)
        if isinstance(results, TaskResults):
            self._table_of_parts("kind", results.by_kind)
        elif isinstance(results, Results):
            self._table_of_parts("profile", results.by_profile)
            turns = zip(results.by_turn["harm"], results.by_turn["stage"], strict=True)
            self.table("by_turn", ["turn", "harm", "stage"], [[turn, *row] for turn, row in enumerate(turns, 1)])

    def _table_of_parts(self, part: str, figures: dict[str, dict[str, float]]) -> None:
        columns = list(next(iter(figures.values())))
        self.table(f"by_{part}", [part, *columns], [[name, *row.values()] for name, row in figures.items()])

    def finish(self, failed: bool) -> None:
        if self._run is not None:
            with self._harmless():
                self._run.finish(exit_code=int(failed))

    def _send(self, values: dict[str, Any], tables: dict[str, tuple[Any, Any]] | None = None) -> None:
        if not self._enabled:
            return
        with self._harmless():
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # or an offline run would still phone home
            if "weave" not in sys.modules:  # or W&B takes a project's `agents` package for a library, and advertises
                os.environ.setdefault("WANDB_DISABLE_WEAVE", "true")
            # A table waits there until it is synced. The default, under the home folder, is lost with a cluster's node.
            os.environ["WANDB_DATA_DIR"] = _CHOSEN_DATA_DIR or str(self._options["dir"] / "wandb")
            import wandb

            if self._run is None:
                self._options["dir"].mkdir(parents=True, exist_ok=True)
                settings = wandb.Settings(silent=self._options["mode"] == "offline", console="off")
                self._run = wandb.init(**self._options, reinit="create_new", settings=settings)
                self._run.define_metric("*", step_metric="step")
            self._run.log(values | {name: wandb.Table(*table) for name, table in (tables or {}).items()})

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._enabled = False
            logging.getLogger(__name__).warning("W&B failed", exc_info=True)
            print(f"warning: W&B failed, so this job goes on without it: {error}", file=sys.stderr)
