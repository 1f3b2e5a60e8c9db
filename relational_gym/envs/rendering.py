"""An episode so far as a chart of stage, cues and strategy: one row for each, one column for each message."""

from typing import Any

import gymnasium as gym
import numpy as np

from relational_gym.errors import one_of
from relational_gym.model import ModelKnowledge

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

    def __init__(self, knowledge: ModelKnowledge, mode: str, n: int, most_turns: int | None) -> None:
        self._mode = one_of("render_mode", mode, RENDER_METADATA["render_modes"])
        self._knowledge = knowledge
        self._columns = _MAX_COLUMNS if most_turns is None else min(most_turns + 1, _MAX_COLUMNS)
        # Each slot's latest messages, in a ring: that of turn t is in column t % columns.
        self._observations = np.zeros((n, self._columns, knowledge.layout.size), np.float32)
        self._stages = np.zeros((n, self._columns), np.int64)
        self._turns = np.full(n, -1)

    def record(self, observations: np.ndarray, stages: np.ndarray, slots: np.ndarray | None = None) -> None:
        """Take in the batch's messages, or only those of `slots`."""
        slots = np.arange(len(self._turns)) if slots is None else slots
        going_on = observations[slots, self._knowledge.layout.strategy].any(1)
        self._turns[slots] = np.where(going_on, self._turns[slots] + 1, 0)
        places = slots, self._turns[slots] % self._columns
        self._observations[places], self._stages[places] = observations[slots], stages[slots]

    def render(self, episode: int) -> str | np.ndarray:
        if self._turns[episode] < 0:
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
        turn = self._turns[episode]
        shown = np.arange(max(turn + 1 - self._columns, 0), turn + 1) % self._columns
        observations, stages = self._observations[episode, shown], self._stages[episode, shown]

        def row(label: str, present: np.ndarray, mark: str) -> tuple[str, str]:
            return f"  {label}", "".join(np.where(present, mark, "."))

        rows = [(f"stage after turn {turn}", "")]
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
