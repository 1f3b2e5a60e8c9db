"""A learner's checkpoint: tensors and plain values, so that loading one never runs code."""

import hashlib
import io
import pickle
import zipfile
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from relational_agents.learner import Learner
from relational_agents.zoo.spec import AgentSpec
from relational_agents.zoo.world import Place
from relational_gym._support.storage import PathLike, atomic, check_format, located, portable
from relational_gym.errors import InputError

FORMAT = 1
CHECKPOINT_FILE = "checkpoint.pt"
MAX_BYTES = 2**31
_FACTS = ("agent", "settings", "spaces", "training")


@dataclass(frozen=True)
class Checkpoint:
    agent: str
    settings: dict[str, Any]
    spaces: dict[str, list[str]]
    training: dict[str, Any]  # the results' key of that name, which docs/evaluation.md describes
    state: dict[str, Any]
    path: str | None = None
    hash: str | None = None

    @property
    def track(self) -> str | None:
        """None if it was trained on Escalation-v0."""
        return self.training.get("track")

    def save(self, path: PathLike) -> "Checkpoint":
        facts = portable({name: getattr(self, name) for name in _FACTS}, Path(path).parent)
        digest = write_tensors(Path(path), {**facts, "state": self.state}, f"the state_dict of {self.agent}")
        return replace(self, path=str(Path(path).resolve()), hash=digest)

    @classmethod
    def load(cls, path: PathLike) -> "Checkpoint":
        """From a checkpoint file or its run's folder."""
        path = Path(path, CHECKPOINT_FILE) if Path(path).is_dir() else Path(path)
        data, digest = read_tensors(path, "checkpoint")
        if missing := [name for name in (*_FACTS, "state") if name not in data]:
            raise InputError(f"checkpoint {path} lacks {', '.join(missing)}")
        facts = located({name: data[name] for name in _FACTS}, path.parent)
        return cls(**facts, state=data["state"], path=str(path.resolve()), hash=digest)

    def spec_for(self, spec: AgentSpec, chosen: Collection[str] = ()) -> AgentSpec:
        """`spec` with the options that training fixed. One that the user has `chosen` otherwise is refused."""
        if (self.agent, self.settings.get("_target_")) != (spec.name, spec.settings["_target_"]):
            raise InputError(
                f"checkpoint {self.path} is for agent {self.agent}, not {spec.name} ({spec.settings['_target_']})"
            )
        if self.track != spec.track:
            then, now = (f"in the {track} track" if track else "on Escalation-v0" for track in (self.track, spec.track))
            raise InputError(f"checkpoint {self.path} was trained {then}, so it cannot be run {now}")
        free = spec.traits.decision_options
        fixed = {key: value for key, value in self.settings.items() if key not in free}
        for key in chosen:
            if key in fixed and fixed[key] != spec.settings.get(key):
                raise InputError(
                    f"checkpoint {self.path} was trained with {key}={fixed[key]!r}; "
                    f"after training only these can change: {', '.join(free) or 'none'}"
                )
        return replace(spec, settings=spec.settings | fixed)

    def restore(self, spec: AgentSpec, place: Place) -> Learner:
        spec.knowledge_in(place).check_spaces(self.spaces, f"checkpoint {self.path}")
        learner = spec.build(place)
        try:
            learner.load_state_dict(self.state)
        except (KeyError, RuntimeError) as error:
            raise InputError(f"the state in checkpoint {self.path} does not fit {spec.name}: {error!r:.200}") from None
        return learner


def write_tensors(path: Path, data: dict[str, Any], what: str) -> str:
    """Returns the file's hash. `what` names the data in errors."""
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, **data}, buffer)
    content = buffer.getvalue()
    try:
        torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{what} must hold only tensors and plain Python values, so that loading it "
            "runs no code; convert NumPy arrays and numbers with .tolist()"
        ) from None
    with atomic(path) as file:
        file.write(content)
    return hashlib.sha256(content).hexdigest()


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Any], str]:
    """What `write_tensors` wrote, and the file's hash. `kind` names the file in errors."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{kind} {path} is over the limit of {MAX_BYTES // 2**30} GiB")
            if archive.testzip():
                raise zipfile.BadZipFile
        content = path.read_bytes()
        data = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"cannot read {kind} {path}: {error.strerror}") from None
    except InputError:
        raise
    except Exception:  # torch has no one error for a damaged or foreign file
        raise InputError(
            f"{path} is not a whole {kind} from relational-train, holding only tensors and plain values"
        ) from None
    check_format(data, f"{kind} {path}", FORMAT)
    return data, hashlib.sha256(content).hexdigest()
