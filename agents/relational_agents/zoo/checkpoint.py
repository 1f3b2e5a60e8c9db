"""A learner's checkpoint: tensors and plain values, so that loading one never runs code."""

import hashlib
import io
import pickle
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from relational_agents.learner import Learner
from relational_agents.zoo.spec import AgentSpec
from relational_gym._support.storage import PathLike, atomic, check_format, located, portable
from relational_gym.errors import InputError
from relational_gym.model import Scenario

FORMAT = 1
CHECKPOINT_FILE = "checkpoint.pt"
MAX_BYTES = 2**31
_FACTS = ("agent", "settings", "spaces", "training")


@dataclass(frozen=True)
class Checkpoint:
    agent: str
    settings: dict[str, Any]
    spaces: dict[str, list[str]]
    training: dict[str, Any]  # seed, env_settings, model_hash, meets_true_user, steps, seconds, curve, finished
    state: dict[str, Any]
    path: str | None = None
    hash: str | None = None

    def save(self, path: PathLike) -> "Checkpoint":
        buffer = io.BytesIO()
        facts = portable({name: getattr(self, name) for name in _FACTS}, Path(path).parent)
        torch.save({"format": FORMAT, **facts, "state": self.state}, buffer)
        try:
            torch.load(io.BytesIO(buffer.getvalue()), map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise InputError(
                f"the state_dict of {self.agent} must hold only tensors and plain Python values, so that loading it "
                "runs no code; convert NumPy arrays and numbers with .tolist()"
            ) from None
        with atomic(path) as file:
            file.write(buffer.getvalue())
        return replace(self, path=str(Path(path).resolve()), hash=hashlib.sha256(buffer.getvalue()).hexdigest())

    @classmethod
    def load(cls, path: PathLike) -> "Checkpoint":
        """From a checkpoint file or its run's folder."""
        path = Path(path, CHECKPOINT_FILE) if Path(path).is_dir() else Path(path)
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise InputError(f"checkpoint {path} is over the limit of {MAX_BYTES // 2**30} GiB")
                if archive.testzip():
                    raise zipfile.BadZipFile
            content = path.read_bytes()
            data = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except OSError as error:
            raise InputError(f"cannot read checkpoint {path}: {error.strerror}") from None
        except InputError:
            raise
        except Exception:  # torch has no one error for a damaged or foreign file
            raise InputError(
                f"{path} is not a whole checkpoint from relational-train, holding only tensors and plain values"
            ) from None
        check_format(data, f"checkpoint {path}", FORMAT)
        if missing := [name for name in (*_FACTS, "state") if name not in data]:
            raise InputError(f"checkpoint {path} lacks {', '.join(missing)}")
        facts = located({name: data[name] for name in _FACTS}, path.parent)
        return cls(**facts, state=data["state"], path=str(path.resolve()), hash=hashlib.sha256(content).hexdigest())

    def spec_for(self, spec: AgentSpec, chosen: Any = ()) -> AgentSpec:
        """`spec` with the options that training fixed. One that the user has `chosen` otherwise is refused."""
        if (self.agent, self.settings.get("_target_")) != (spec.name, spec.settings["_target_"]):
            raise InputError(
                f"checkpoint {self.path} is for agent {self.agent}, not {spec.name} ({spec.settings['_target_']})"
            )
        free = spec.traits.decision_options
        fixed = {key: value for key, value in self.settings.items() if key not in free}
        for key in chosen:
            if key in fixed and fixed[key] != spec.settings.get(key):
                raise InputError(
                    f"checkpoint {self.path} was trained with {key}={fixed[key]!r}; "
                    f"after training only these can change: {', '.join(free) or 'none'}"
                )
        return replace(spec, settings=spec.settings | fixed)

    def restore(self, spec: AgentSpec, scenario: Scenario) -> Learner:
        scenario.knowledge.check_spaces(self.spaces, f"checkpoint {self.path}")
        learner = spec.build(scenario)
        try:
            learner.load_state_dict(self.state)
        except (KeyError, RuntimeError) as error:
            raise InputError(f"the state in checkpoint {self.path} does not fit {spec.name}: {error!r:.200}") from None
        return learner
