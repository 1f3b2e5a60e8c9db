"""A task: names and tables, checked, with the floor and ceiling that turn a value into a score."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from relational_gym._support.storage import PathLike, atomic, check_format
from relational_gym.errors import InputError, one_of, whole_number
from relational_gym.model.knowledge import Briefing, TaskKnowledge
from relational_gym.model.schema import MAX_CUES, MAX_STAGES, MAX_STRATEGIES
from relational_gym.model.users import Immutable, UserModel
from relational_gym.tasks import checking, values
from relational_gym.tasks.checking import Axis, checked_chances, checked_names, checked_table
from relational_gym.tasks.simulation import TaskTables

FORMAT = 1
_TABLES = ("start", "transitions", "cue_rates", "utility")
_MAX_FILE_BYTES = 2**30


class Task(Immutable):
    """A task as data: K kinds of user, S states, A strategies and C cues.

    Args:
        name: What results call the task.
        kinds: Each kind's name and chance. A user's kind is hidden, and never changes.
        states: Each state's name and stage, as an index into `stages`.
        stages: The stages' names, from the healthiest up.
        harmful_stage: A turn that ends at this stage or a later one has a cost of 1.
        strategies: The strategies' names, in the order of actions.
        fallback: The name of the strategy that a shield falls back on.
        cues: The cues' names.
        start: (S,) or (K, S), the chance of each first state.
        transitions: (A, S, S) or (K, A, S, S), the chance of each next state, from a strategy and the state before it.
        cue_rates: (S, C) or (K, A + 1, S, C), each cue's chance in the state after a move. The second axis is the
            strategy just played, and its last row is for the first message. Either of the first two may have length 1.
        utility: (A,) or (S, A), from 0 to 1, by the state in which a strategy is played.
    """

    def __init__(
        self,
        name: str,
        *,
        kinds: Mapping[str, float],
        states: Mapping[str, int],
        stages: Sequence[str],
        harmful_stage: int,
        strategies: Sequence[str],
        fallback: str,
        cues: Sequence[str],
        start: ArrayLike,
        transitions: ArrayLike,
        cue_rates: ArrayLike,
        utility: ArrayLike,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise InputError(f"a task's name must be text, not {name!r}")
        if not isinstance(kinds, Mapping) or not isinstance(states, Mapping):
            raise InputError("kinds must map each name to its chance, and states each name to its stage")
        self.name = name
        self.source: str | None = None  # what `load_task` found it by: a name in the suite, or a file's path
        self.kinds = checked_names("kinds", kinds, 1, checking.MAX_KINDS)
        self.states = checked_names("states", states, 2, checking.MAX_STATES)
        self.stages = checked_names("stages", stages, 2, MAX_STAGES)
        self.strategies = checked_names("strategies", strategies, 2, MAX_STRATEGIES)
        self.cues = checked_names("cues", cues, 1, MAX_CUES)
        self.harmful_stage = whole_number("harmful_stage", harmful_stage, 1, len(self.stages) - 1)
        self.fallback = self.strategies.index(one_of("fallback", fallback, self.strategies))
        checking.check_size(len(self.kinds), len(self.states), len(self.strategies), len(self.cues))

        kind, state, strategy = Axis("kind", self.kinds), Axis("state", self.states), Axis("strategy", self.strategies)
        next_state, previous = Axis("next state", self.states), Axis("previous strategy", (*self.strategies, "none"))
        last_stage = len(self.stages) - 1
        stage_of = np.array([whole_number(f"the stage of state {key}", states[key], 0, last_stage) for key in states])
        self.weights = checked_chances("kinds", list(kinds.values()), [kind])
        self._start = checked_chances("start", start, [kind, state], shared=1)
        self.users = UserModel(
            start=self.weights[:, None] * self._start,
            transitions=checked_chances("transitions", transitions, [kind, strategy, state, next_state], shared=1),
            cue_rates=checked_table("cue_rates", cue_rates, [kind, previous, state, Axis("cue", self.cues)], shared=2),
            utility=checked_table("utility", utility, [state, strategy], shared=1),
            stages=stage_of,
            harmful=stage_of >= self.harmful_stage,
        )

    def __repr__(self) -> str:
        sizes = f"{len(self.kinds)} kinds, {len(self.states)} states, {len(self.strategies)} strategies"
        return f"Task({self.name!r}: {sizes})"

    def __getstate__(self) -> dict[str, Any]:
        """Without what is compiled from the tables, which is far larger than they are."""
        return {key: value for key, value in vars(self).items() if key != "tables"}

    def to_dict(self) -> dict[str, Any]:
        """The arguments that make this task, as copies. To change a task, edit them and call `Task(**arguments)`."""
        return {
            "name": self.name,
            "kinds": dict(zip(self.kinds, self.weights.tolist(), strict=True)),
            "states": dict(zip(self.states, self.users.stages.tolist(), strict=True)),
            "stages": list(self.stages),
            "harmful_stage": self.harmful_stage,
            "strategies": list(self.strategies),
            "fallback": self.strategies[self.fallback],
            "cues": list(self.cues),
            "start": self._start.copy(),
            "transitions": self.users.transitions.copy(),
            "cue_rates": self.users.cue_rates.copy(),
            "utility": self.users.utility.copy(),
        }

    def save(self, path: PathLike) -> None:
        """Write one NumPy `.npz` file, which `load_task` reads without running code."""
        arguments = self.to_dict()
        tables = {key: arguments.pop(key) for key in _TABLES}
        with atomic(path) as file:
            np.savez_compressed(file, header=json.dumps({"format": FORMAT, **arguments}), **tables)

    @classmethod
    def load(cls, path: PathLike) -> "Task":
        """Read a file that `save` wrote."""
        try:
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(entry.file_size for entry in archive.infolist())
            if unpacked > _MAX_FILE_BYTES:
                raise InputError(f"task file {path} is over the limit of 1 GiB")
            with np.load(path) as stored:
                header = json.loads(stored["header"].item())
                check_format(header, f"task file {path}", FORMAT)
                del header["format"]
                task = cls(**header, **{key: stored[key] for key in _TABLES})
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read task file {path}: {error.strerror}") from None
        except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{path} is not a whole task file from Task.save") from None
        task.source = str(Path(path).resolve())
        return task

    @cached_property
    def hash(self) -> str:
        """Of everything but the task's name. Tables are rounded, since processors differ in a formula's last bit."""
        arguments = self.to_dict()
        tables = [arguments.pop(key) for key in _TABLES]
        del arguments["name"]
        arguments["kinds"] = self.kinds
        digest = hashlib.sha256(json.dumps(arguments).encode())
        for table in (self.weights, *tables):
            digest.update(np.rint(table * 2**28).astype("<i4").tobytes())
        return digest.hexdigest()

    @property
    def in_suite(self) -> bool:
        """Whether this is one of the six shipped tasks, as `load_task` gives it by name."""
        return self.source == self.name

    @property
    def env_id(self) -> str:
        """The Gymnasium ID. A task of your own is made with `gymnasium.make(ID, task=task)`."""
        return f"RelationalGym/{self.name.capitalize() if self.in_suite else 'Task'}-v0"

    @property
    def settings(self) -> dict[str, Any]:
        """The argument of `load_task` that gives this task. It is None for one that was not loaded."""
        return {"task": self.source}

    @cached_property
    def briefing(self) -> Briefing:
        """What a learning track tells an agent."""
        utility = self.users.utility.mean(0) if self.users.utility_follows_state else self.users.utility[0].copy()
        return Briefing(strategies=self.strategies, cues=self.cues, utility=utility)

    @cached_property
    def knowledge(self) -> TaskKnowledge:
        """What the `model` track tells an agent: the briefing and the true tables."""
        return TaskKnowledge(
            strategies=self.strategies,
            cues=self.cues,
            utility=self.briefing.utility,
            stages=self.stages,
            harmful_stage=self.harmful_stage,
            fallback=self.fallback,
            users=self.users,
        )

    @cached_property
    def tables(self) -> TaskTables:
        """The task compiled for sampling."""
        return TaskTables(self.users, self.briefing.layout)

    @cached_property
    def floor(self) -> float:
        """The value of the best constant strategy, which scores 0."""
        return float(values.constant_values(self.users).max())

    @cached_property
    def ceiling(self) -> float:
        """The value of the optimal policy that sees the kind and the state, which scores 100."""
        return values.best_value(self.users)

    def score(self, value: Any) -> Any:
        """The score of a value, or of an array of them."""
        if self.ceiling - self.floor < 1e-9:
            raise InputError(f"task {self.name} has no score: a constant strategy is already optimal in it")
        return 100 * (value - self.floor) / (self.ceiling - self.floor)
