"""Linear probes on an encoder's vectors, and `reader.json`, which holds them as plain numbers.

Shapes: D numbers in a vector, C cues, Z stages.
"""

import hashlib
from dataclasses import asdict, dataclass, fields

import numpy as np

from relational_gym._support.storage import PathLike, read_json, write_json
from relational_gym.errors import InputError

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Probes:
    """Each row of weights ends with its offset.

    Attributes:
        encoder: The Hugging Face name or folder of the encoder.
        fingerprint: That encoder's, when the probes were trained.
        cues: The cues' names.
        stages: The stages' names, or none if the training messages had no stages.
        centre, scale: (D,), which standardise a vector.
        cue_weights: (C, D + 1). A cue is present if its score is above 0 in any passage of a message.
        stage_weights: (Z, D + 1). The highest score names the stage. Only a calibration's judge uses them.
        out_of_batch: For each training message's `digest`, its cues and then its stage (-1 for none), as read by
            probes that were trained without its batch.
    """

    encoder: str
    fingerprint: np.ndarray
    cues: list[str]
    stages: list[str]
    centre: np.ndarray
    scale: np.ndarray
    cue_weights: np.ndarray
    stage_weights: np.ndarray
    out_of_batch: dict[str, list[int]]

    def standardised(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.centre) / self.scale

    def save(self, path: PathLike) -> None:
        write_json(path, {"format": FORMAT, **asdict(self)}, indent=None)

    @classmethod
    def load(cls, path: PathLike) -> "Probes":
        data = read_json(path, "reader file", FORMAT)
        try:
            arrays = {
                field.name: np.array(data[field.name], float) for field in fields(cls) if field.type is np.ndarray
            }
            probes = cls(
                encoder=str(data["encoder"]),
                cues=list(map(str, data["cues"])),
                stages=list(map(str, data["stages"])),
                out_of_batch=dict(data["out_of_batch"]),
                **arrays,
            )
            width = len(probes.centre) + 1
            whole = (
                all(np.isfinite(array).all() for array in arrays.values())
                and probes.scale.shape == (width - 1,)
                and probes.scale.all()
                and probes.cue_weights.shape == (len(probes.cues), width)
                and (not probes.stages or probes.stage_weights.shape == (len(probes.stages), width))
                and all(len(reading) == len(probes.cues) + 1 for reading in probes.out_of_batch.values())
            )
        except (KeyError, TypeError, ValueError):
            whole = False
        if not whole:
            raise InputError(f"{path} is not a whole reader file from relational-text train-reader")
        return probes


def scores(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(..., K) from (K, D + 1) weights and standardised (..., D) vectors."""
    return vectors @ weights[:, :-1].T + weights[:, -1]


def digest(message: str) -> str:
    return hashlib.sha256(message.strip().encode(errors="replace")).hexdigest()[:12]
