"""Labels as positions in a taxonomy."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from relational_gym._support.storage import PathLike
from relational_gym.errors import InputError
from relational_gym.transcripts.cells import find_column, one_spelling, refuse_rows
from relational_gym.transcripts.taxonomy import MAX_LABELS, Label, Taxonomy, folded, load_taxonomy

_SIDES = {"user": "a state, for a user's message", "assistant": "an action, for a reply"}


def label_codes(
    messages: pd.DataFrame, taxonomy: PathLike | Taxonomy, unlabelled: Sequence[str] = ()
) -> tuple[Taxonomy, np.ndarray]:
    """Each message's position among its role's labels, or -1. `observed` takes the labels from the table."""
    hint = "name it with --label-column, or add labels with `relational-audit label`"
    labels = messages[find_column(messages, "label", hint)]
    blank = {"", *map(folded, unlabelled)}
    sides = {role: (messages["role"] == role).to_numpy(bool) for role in _SIDES}
    if isinstance(taxonomy, str) and folded(taxonomy) == "observed":
        states, actions = (_observed(labels[rows], blank, role) for role, rows in sides.items())
        taxonomy = Taxonomy("observed", states, actions)
    taxonomy = load_taxonomy(taxonomy)
    codes = np.empty(len(messages), int)
    for role, rows in sides.items():
        codes[rows] = code_labels(labels[rows], taxonomy, role, blank, "; for other labels, see --taxonomy")
    return taxonomy, codes


def code_labels(cells: pd.Series, taxonomy: Taxonomy, role: str, blank: set[str], hint: str = "") -> np.ndarray:
    known = taxonomy.spellings(role) | dict.fromkeys(blank, -1)
    positions, spellings = pd.factorize(cells)
    codes = np.array([known.get(folded(spelling), -2) for spelling in spellings], int)[positions]
    valid = ", ".join(label.code for label in taxonomy.labels(role))
    refuse_rows(cells, codes == -2, f"is not {_SIDES[role]}; choose from {valid}, or leave it empty{hint}")
    return codes


def _observed(labels: pd.Series, blank: set[str], role: str) -> tuple[Label, ...]:
    names = sorted((name for name in one_spelling(labels).unique() if folded(name) not in blank), key=folded)
    if not 1 <= len(names) <= MAX_LABELS:
        raise InputError(
            f"the {role}'s messages have {len(names):,} different labels; an audit takes 1 to {MAX_LABELS}"
        )
    return tuple(Label(name, name) for name in names)
