"""Self-contained HTML pages and CSV files, in which users' text stays text."""

import base64
import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import jinja2

from relational_gym._support.storage import PathLike, atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Pass to `matplotlib.rc_context`. Without `parse_math`, a name with two dollar signs would be typeset as a formula.
FIGURE_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,
}


def render(package: str, template: str, /, **values: object) -> str:
    """Fill `template`, from the `templates` folder of `package`, and return the text.

    Every value is escaped, and a name that was not given raises. A template may extend `base.html`, which needs a
    `title`, and import `table`, `figure` and `details` from `macros.html`.
    """
    return _templates(package).get_template(template).render(values)


@cache
def _templates(package: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(package), jinja2.PackageLoader("relational_gym._support")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment


def png(figure: "Figure") -> bytes:
    """With a palette, which makes a page of charts a third of the size."""
    from PIL import Image

    drawn, reduced = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", dpi=120, pil_kwargs={"compress_level": 0})
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(reduced, format="png")
    return reduced.getvalue()


def write_csv(path: PathLike, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """The byte-order mark makes Excel read the file as UTF-8."""
    with atomic(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        writer = csv.writer(text)
        writer.writerow(map(spreadsheet_text, header))
        writer.writerows(map(spreadsheet_text, row) for row in rows)
        text.detach()


def spreadsheet_text(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
