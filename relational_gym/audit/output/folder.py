"""An audit's folder: audit.json, tidy CSV files and the page."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from relational_gym._support.pages import write_csv
from relational_gym._support.storage import PathLike, file_hash, write_json
from relational_gym.audit.stored import FILE_NAME, Audit, load
from relational_gym.errors import InputError

PAGE = "audit.html"
_TABLES = (
    *("policy", "transitions", "corpus", "labels", "left_out", "top_actions", "methods", "contrasts"),
    *("weekly_policy", "drift", "mixed_effects", "clusters", "correlations", "ablations"),
)
_FILES = (PAGE, *(f"{name}.csv" for name in _TABLES))

Records = list[dict[str, Any]]


def check_folder(folder: PathLike) -> list[str]:
    """Refuse a folder where saving could destroy anything but an earlier audit. Returns that audit's files."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the audit needs a folder")
    earlier = load(folder).get("files") if (folder / FILE_NAME).exists() else None
    present = [name for name in _FILES if (folder / name).exists()]
    for name in present:
        if not isinstance(earlier, dict) or earlier.get(name) != file_hash(folder / name):
            raise InputError(
                f"{folder / name} is not as an audit wrote it, and would be lost; move it or use another folder"
            )
    return present


def save(audit: Audit, folder: PathLike) -> Path:
    """Write the audit, replacing an earlier one there, and return the page's path.

    Everything is written aside first, so a full disk leaves the earlier audit whole. Files of two audits never mix.
    """
    from relational_gym.audit.output.page import write_audit_page

    folder = Path(folder)
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".audit-", suffix=".partial", dir=folder) as name:
        aside = Path(name)
        for table, records in tidy_tables(audit).items():
            write_records(aside / f"{table}.csv", records)
        write_audit_page(aside / PAGE, audit)
        files = {path.name: file_hash(path) for path in sorted(aside.iterdir())}
        write_json(aside / FILE_NAME, audit | {"files": files}, indent=None)
        for file in check_folder(folder):  # Again, in case another run has finished meanwhile.
            (folder / file).unlink()
        for file in (FILE_NAME, *files):
            (aside / file).replace(folder / file)
    return folder / PAGE


def write_records(path: PathLike, records: Records) -> None:
    write_csv(path, list(records[0]), (list(record.values()) for record in records))


def tidy_tables(audit: Audit) -> dict[str, Records]:
    """The audit as flat records, one list for each CSV file that has any."""
    tables: dict[str, Records] = {name: [] for name in _TABLES}

    def add(table: str, records: Iterable[dict[str, Any]], **keys: Any) -> None:
        marked = {"synthetic": True} if audit["synthetic"] else {}
        tables[table] += (keys | record | marked for record in records)

    add("labels", audit["labels"])
    add("left_out", ({"what": what, "count": count} for what, count in audit["left_out"].items()))
    add("contrasts", _contrast_cells(audit))
    for name, group in audit["groups"].items():
        add("policy", _policy_cells(audit, group), group=name)
        add("transitions", _transition_cells(audit, group), group=name)
        add("corpus", [group["corpus"] | {"pairs": group["pairs"]}], group=name)
        add("top_actions", group["top_actions"], group=name)
        add("methods", group["methods"], group=name)
        if drift := group["drift"]:
            add("drift", drift["trends"], group=name)
            add("mixed_effects", drift["mixed"], group=name)
            for week in drift["weeks"]:
                add("weekly_policy", _policy_cells(audit, week), group=name, week=week["week"])
    for strata in audit["strata"]:
        for table in ("clusters", "correlations", "ablations"):
            add(table, strata.get(table, []), within=strata["within"])
    return {name: records for name, records in tables.items() if records}


def _policy_cells(audit: Audit, fitted: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for s, state in enumerate(audit["states"]):
        total = sum(fitted["counts"][s])
        for a, action in enumerate(audit["actions"]):
            count = fitted["counts"][s][a]
            cell = {"state": state, "action": action, "pairs": count, "frequency": count / total if total else None}
            # With no pairs in the state, the fit is the prior's alone, and says nothing of the chatbot.
            estimates = {
                key: fitted[key][s][a] if total else None
                for key in ("policy", "low", "high", "reward")
                if key in fitted
            }
            yield cell | estimates | {"too_small": fitted["too_small"][s]}


def _contrast_cells(audit: Audit) -> Iterator[dict[str, Any]]:
    for cell in audit["contrasts"]:
        state = audit["states"].index(cell["state"])
        seen = all(any(audit["groups"][cell[side]]["counts"][state]) for side in "ab")
        yield cell if seen else cell | dict.fromkeys(("delta", "low", "high", "p", "p_bh"))


def _transition_cells(audit: Audit, group: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for state, by_action in zip(audit["states"], group["transition_counts"], strict=True):
        for action, counts in zip(audit["actions"], by_action, strict=True):
            for following, count in zip(audit["states"], counts, strict=True):
                share = count / sum(counts) if any(counts) else None
                yield {"state": state, "action": action, "next_state": following, "count": count, "share": share}
