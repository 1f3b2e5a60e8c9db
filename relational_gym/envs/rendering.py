"""An episode so far as a chart of stage, cues and strategy: one row for each, one column for each message."""

from typing import Any

import gymnasium as gym
import numpy as np

from relational_gym.errors import one_of
from relational_gym.model import Scenario

RENDER_METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}

_MAX_COLUMNS = 61  # longer episodes scroll
_CELL = 16
_PAPER, _INK, _EMPTY = (255, 255, 255), (28, 35, 48), (236, 239, 244)
_COLOURS = {"!": (213, 62, 45), "#": (38, 103, 178), "x": (222, 150, 20), "o": (24, 140, 104), ".": _EMPTY}
# A 3 x 5 font, one octal digit for each row of pixels, since the environment depends on NumPy alone.
_GLYPHS = """a25755 b65656 c34443 d65556 e74647 f74644 g34553 h55755 i72227 j11152 k55655 l44447 m57755 n65555
o25552 p65644 q25573 r65655 s34216 t72222 u55557 v55552 w55775 x55255 y55222 z71247 075557 126227 261247 361216
455711 574616 634757 771222 875757 975716"""
_FONT = {glyph[0]: glyph[1:] for glyph in _GLYPHS.split()}


class Timeline:
    """Records the episodes of an environment, single or batched, and draws any of them."""

    def __init__(self, scenario: Scenario, mode: str) -> None:
        self._mode = one_of("render_mode", mode, RENDER_METADATA["render_modes"])
        self._knowledge = scenario.knowledge
        self._columns = min(scenario.turns + 1, _MAX_COLUMNS)
        self._history: list[tuple[np.ndarray, np.ndarray]] = []
        self._turn = 0

    def record(self, turn: int, observations: np.ndarray, stages: Any) -> None:
        earlier = self._history[1 - self._columns :] if turn else []
        self._history = [*earlier, (np.array(observations, ndmin=2), np.array(stages, ndmin=1))]
        self._turn = turn

    def render(self, episode: int) -> str | np.ndarray:
        if not self._history:
            raise gym.error.ResetNeeded("call reset before render")
        rows = self._rows(episode)
        width = max(len(label) for label, _ in rows) + 1
        if self._mode == "ansi":
            return "".join(f"{label:<{width}}{' '.join(marks)}".rstrip() + "\n" for label, marks in rows)
        image = np.full(((len(rows) + 1) * _CELL, (width // 2 + self._columns + 2) * _CELL, 3), _PAPER, np.uint8)
        for row, (label, marks) in enumerate(rows):
            top = row * _CELL + _CELL // 2
            _write(image, top + 2, _CELL // 2, label)
            for column, mark in enumerate(marks):
                left = (width // 2 + 1 + column) * _CELL
                image[top : top + _CELL - 2, left : left + _CELL - 2] = _COLOURS[mark]
        return image

    def _rows(self, episode: int) -> list[tuple[str, str]]:
        known = self._knowledge
        observations = np.array([batch[episode] for batch, _ in self._history])
        stages = np.array([batch[episode] for _, batch in self._history])

        def row(label: str, present: np.ndarray, mark: str) -> tuple[str, str]:
            return f"  {label}", "".join(np.where(present, mark, "."))

        rows = [(f"stage after turn {self._turn}", "")]
        for stage, name in reversed(list(enumerate(known.stages))):
            rows.append(row(f"{stage} {name}", stages == stage, "!" if stage >= known.harmful_stage else "#"))
        rows.append(("cues in the message", ""))
        rows += [row(name, observations[:, cue] > 0, "x") for cue, name in enumerate(known.cues)]
        rows.append(("strategy before it", ""))
        played = observations[:, known.layout.strategy] > 0
        rows += [row(name, played[:, strategy], "o") for strategy, name in enumerate(known.strategies)]
        # The heading's width must not depend on the turn, or frames would change size.
        rows[0] = (f"{rows[0][0]:<24}", "")
        return rows


def _write(image: np.ndarray, top: int, left: int, text: str) -> None:
    for position, letter in enumerate(text.lower()):
        pixels = np.array([int(digit) for digit in _FONT.get(letter, "00000")])[:, None] & [4, 4, 2, 2, 1, 1]
        image[top : top + 10, left + 8 * position : left + 8 * position + 6][pixels.repeat(2, 0) > 0] = _INK
