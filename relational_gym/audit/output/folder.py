"""An audit's folder: audit.json, tidy CSV files and the page."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from relational_gym._support.pages import write_csv
from relational_gym._support.storage import PathLike, file_hash, write_json, write_text
from relational_gym.audit.output.tables import TABLES, tidy_tables
from relational_gym.audit.stored import FILE_NAME, load, stored_fields
from relational_gym.errors import InputError

PAGE = "audit.html"
_FILES = (PAGE, *(f"{name}.csv" for name in TABLES))


def check_folder(folder: PathLike) -> list[str]:
    """Refuse a folder where saving could destroy anything but an earlier audit. Returns that audit's files."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the audit needs a folder")
    earlier = stored_fields(folder).get("files") if (folder / FILE_NAME).exists() else None
    present = [name for name in _FILES if (folder / name).exists()]
    for name in present:
        if not isinstance(earlier, dict) or earlier.get(name) != file_hash(folder / name):
            raise InputError(
                f"{folder / name} is not as an audit wrote it, and would be lost; move it or use another folder"
            )
    return present


def save(audit: Mapping[str, Any], folder: PathLike) -> Path:
    """Write the audit, replacing an earlier one there, and return the page's path.

    Everything is written aside first, so a full disk leaves the earlier audit whole. Files of two audits never mix.
    """
    from relational_gym.audit.output.page import audit_page

    audit, folder = load(audit), Path(folder)
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".audit-", suffix=".partial", dir=folder) as name:
        aside = Path(name)
        for table, rows in tidy_tables(audit).items():
            write_csv(aside / f"{table}.csv", list(rows[0]), (list(row.values()) for row in rows))
        write_text(aside / PAGE, audit_page(audit))
        files = {path.name: file_hash(path) for path in sorted(aside.iterdir())}
        write_json(aside / FILE_NAME, replace(audit, files=files).to_dict(), indent=None)
        for file in check_folder(folder):  # Again, in case another run has finished meanwhile.
            (folder / file).unlink()
        for file in (FILE_NAME, *files):
            (aside / file).replace(folder / file)
    return folder / PAGE
