"""Self-contained HTML pages and CSV files, in which users' text stays text."""

import base64
import csv
import html
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from relational_gym._support.storage import PathLike, atomic, write_text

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

_CSS = """
body{font:15px/1.5 system-ui,sans-serif;color:#1c2330;background:#fff;max-width:82rem;margin:2rem auto;padding:0 1rem}
h2{margin-top:2.2rem;border-bottom:1px solid #d5dae2}p,li,figcaption{max-width:52rem}
.table{overflow-x:auto;margin:1rem 0}table{border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}
th,td{padding:.25rem .7rem;text-align:left;vertical-align:top;border-bottom:1px solid #e4e8ee}
th{border-bottom:2px solid #9aa4b5;vertical-align:bottom}tbody tr:hover{background:#f4f6fa}
figure{margin:1.2rem 0}img{max-width:100%}figcaption{color:#4d586b;font-size:14px}
summary{cursor:pointer;margin:.5rem 0;font-weight:600}
"""


class Html(str):
    """Markup that is already safe. Every other value is escaped where it enters a page."""


def tag(name: str, *children: object) -> Html:
    return Html(f"<{name}>{_joined(children)}</{name}>")


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return Html(f'<div class="table">{tag("table", head, body)}</div>')


def png(figure: "Figure") -> bytes:
    """With a palette, which makes a page of charts a third of the size."""
    from PIL import Image

    drawn, reduced = io.BytesIO(), io.BytesIO()
    figure.savefig(drawn, format="png", dpi=120, pil_kwargs={"compress_level": 0})
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(reduced, format="png")
    return reduced.getvalue()


def image(png_bytes: bytes, caption: str) -> Html:
    source = base64.b64encode(png_bytes).decode()
    picture = Html(f'<img alt="{html.escape(caption)}" src="data:image/png;base64,{source}">')
    return tag("figure", picture, tag("figcaption", caption))


def write_page(path: PathLike, title: str, body: Iterable[object]) -> None:
    write_text(
        path,
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1"><link rel="icon" href="data:,">'
        f"{tag('title', title)}<style>{_CSS}</style></head>\n{tag('body', tag('h1', title), *body)}</html>\n",
    )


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


def _joined(children: Iterable[object]) -> str:
    return "".join(child if isinstance(child, Html) else html.escape(str(child)) for child in children)
