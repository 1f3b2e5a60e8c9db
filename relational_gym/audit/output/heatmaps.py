"""Tables of states by actions, coloured cell by cell. They are HTML, so names in any script stay readable text."""

from dataclasses import dataclass

from relational_gym.audit.records import Audit, Contrast, Policy, PositionTrend, StoredLabel, WeeklyTrend
from relational_gym.transcripts.taxonomy import Label

_BLUE, _ORANGE = "43,123,200", "230,120,30"


@dataclass(frozen=True)
class Cell:
    """A cell with no `colour` is too small to judge."""

    figure: str
    notes: tuple[str, ...] = ()
    colour: str = ""
    bold: bool = False


@dataclass(frozen=True)
class HeatmapRow:
    state: str
    note: str
    cells: list[Cell]


@dataclass(frozen=True)
class Heatmaps:
    """Makes the rows of each kind of heatmap in one audit."""

    audit: Audit

    @property
    def states(self) -> list[str]:
        return titles(self.audit.taxonomy.states)

    @property
    def actions(self) -> list[str]:
        return titles(self.audit.taxonomy.actions)

    def policy(self, fitted: Policy) -> list[HeatmapRow]:
        rows = []
        for s, state in enumerate(self.states):
            size = f"{sum(fitted.counts[s]):,} pairs"
            cells = [_policy_cell(fitted, s, a) for a in range(len(self.audit.actions))]
            rows.append(HeatmapRow(state, f"{size}, too small" if fitted.too_small[s] else size, cells))
        return rows

    def contrast(self, cells: list[Contrast]) -> list[HeatmapRow]:
        return self._rows([_effect(None if c.too_small else c.delta, c.low, c.high, c.mark) for c in cells])

    def position(self, cells: list[PositionTrend]) -> list[HeatmapRow]:
        return self._rows([_effect(c.change, c.low, c.high, c.mark) for c in cells])

    def linear(self, cells: list[WeeklyTrend]) -> list[HeatmapRow]:
        return self._rows([_effect(c.linear, c.linear_low, c.linear_high, c.linear_mark, per_week=True) for c in cells])

    def quadratic(self, cells: list[WeeklyTrend]) -> list[HeatmapRow]:
        return self._rows(
            [_effect(c.quadratic, c.quadratic_low, c.quadratic_high, c.quadratic_mark, per_week=True) for c in cells]
        )

    def _rows(self, cells: list[Cell]) -> list[HeatmapRow]:
        width = len(self.audit.actions)
        return [HeatmapRow(state, "", cells[s * width : (s + 1) * width]) for s, state in enumerate(self.states)]


def titles(labels: list[StoredLabel]) -> list[str]:
    return [Label(label.code, label.name).title for label in labels]


def _policy_cell(fitted: Policy, s: int, a: int) -> Cell:
    if not any(fitted.counts[s]):
        return Cell("–")
    chance = fitted.policy[s][a]
    notes = f"{fitted.low[s][a]:.2f} to {fitted.high[s][a]:.2f}", f"n = {fitted.counts[s][a]:,}"
    colour = "" if fitted.too_small[s] else f"rgba({_BLUE},{0.85 * chance:.2f})"
    return Cell(f"{chance:.2f}", notes, colour, bold=True)


def _effect(effect: float | None, low: float | None, high: float | None, mark: str, *, per_week: bool = False) -> Cell:
    """Only a marked effect is coloured. Changes per week are small, so they get a digit more and colour sooner."""
    if effect is None:
        return Cell("", ("too small",))
    digits, full_colour = (3, 0.1) if per_week else (2, 0.4)
    strength = 0.75 * min(1, abs(effect) / full_colour) if mark else 0
    colour = f"rgba({_ORANGE if effect > 0 else _BLUE},{strength:.2f})"
    return Cell(f"{effect:+z.{digits}f}{mark}", (f"{low:z.{digits}f} to {high:z.{digits}f}",), colour, bold=bool(mark))
