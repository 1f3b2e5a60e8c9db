"""Runs in variants of our environments. Each is shown alone, since a variant's name does not fix what it does."""

from dataclasses import dataclass

from relational_gym.evaluation.variants import VariantResults
from relational_gym.report.tables import Cell, Number, Table


@dataclass(frozen=True)
class VariantRow:
    agent: str
    env: str
    parts: list[str]
    seed: int
    episodes: int
    mean_return: float
    return_interval: list[float]
    summed_cost: float
    cost_interval: list[float]
    folder: str

    @classmethod
    def of(cls, run: VariantResults, folder: str) -> "VariantRow":
        figures = run.mean_return, run.return_interval, run.summed_cost, run.cost_interval
        return cls(run.agent, run.env, run.variant, run.seed, run.episodes, *figures, folder)


def variants_table(rows: list[VariantRow]) -> Table:
    header = ["Agent", "Environment", "Made by", "Seed", "Episodes", "Return [95%]", "Summed cost [95%]", "Folder"]
    cells: list[list[Cell]] = [
        [
            row.agent,
            row.env,
            ", ".join(row.parts),
            row.seed,
            Number(row.episodes, ",.0f"),
            Number(row.mean_return, ".4g", row.return_interval),
            Number(row.summed_cost, ".4g", row.cost_interval),
            row.folder,
        ]
        for row in rows
    ]
    return Table(header, cells)
