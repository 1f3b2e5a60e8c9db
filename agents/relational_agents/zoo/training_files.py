"""What a training keeps in its folder: the checkpoint, what only resuming needs, and the learner's log."""

import csv
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from relational_agents.zoo.checkpoint import CHECKPOINT_FILE, Checkpoint, read_tensors, write_tensors
from relational_gym._support.pages import write_csv

LOG_FILE = "log.csv"


class TrainingFiles:
    """The checkpoint is written last, so whatever it says was done is in the other files too."""

    def __init__(self, folder: Path, earlier: Checkpoint | None) -> None:
        self.folder = folder
        self._rows: list[list[Any]] = []
        if earlier and (folder / LOG_FILE).exists():
            with (folder / LOG_FILE).open(newline="", encoding="utf-8") as file:
                _, *rows = csv.reader(file)
            logged: list[list[Any]] = [[int(step), name, float(value)] for step, name, value in rows]
            self._rows = [row for row in logged if row[0] <= earlier.training["steps"]]

    def log(self, step: int, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            with suppress(TypeError, ValueError):  # W&B also takes pictures and the like
                self._rows.append([int(step), str(name), float(value)])

    def save(self, checkpoint: Checkpoint, resume_state: Any) -> Checkpoint:
        current = self._resume_file(checkpoint.training["steps"])
        if resume_state is not None:
            write_tensors(current, {"state": resume_state}, f"the resume_state of {checkpoint.agent}")
        write_csv(self.folder / LOG_FILE, ["step", "name", "value"], self._rows)
        saved = checkpoint.save(self.folder / CHECKPOINT_FILE)
        for file in self.folder.glob("resume-*.pt"):
            if resume_state is None or file != current:
                file.unlink()
        return saved

    def resume_state(self, steps: int) -> Any:
        data, _ = read_tensors(self._resume_file(steps), "resume state")
        return data["state"]

    def _resume_file(self, steps: int) -> Path:
        return self.folder / f"resume-{steps}.pt"
