"""Writing a report: one file, or a folder with every format and figure."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from avrcore import UserError
from avrcore.cli import say
from avrcore.data import write_atomically
from avrcore_lab.drawing import render
from avrcore_lab.report import latex
from avrcore_lab.report.formats import FORMATS
from avrcore_lab.report.gallery import failures
from avrcore_lab.report.plots import study_plots
from avrcore_lab.report.study import Group, Study
from avrcore_lab.report.table import Cell, Row, Table
from avrcore_lab.report.tables import accuracy_tables, breakdowns, headline_tables

SUFFIXES = {".md": "markdown", ".tex": "latex", ".csv": "csv"}
GALLERIES, FAILURES = 12, 3
"""How many of a study's experiments show their failures, and how many each."""


def write_report(studies: Sequence[Study], out: Path) -> None:
    tables = [table for study in studies for table in headline_tables(study)]
    suffix = "" if out.is_dir() else out.suffix.lower()
    single = suffix in (*SUFFIXES, ".html")
    if not single and (out.is_file() or suffix in (".png", ".pdf", ".svg", ".json", ".txt")):
        raise UserError(f"{out}: name a folder for --out, or a file that ends in .html, .md, .tex or .csv.")
    (out.parent if single else out).mkdir(parents=True, exist_ok=True)
    if suffix in SUFFIXES:
        write_atomically(out, FORMATS[SUFFIXES[suffix]](tables))
    elif single:
        write_atomically(out, _page(studies, [_figures(study, None, "") for study in studies]))
    else:
        prefixes = [f"{number}-" if len(studies) > 1 else "" for number in range(1, len(studies) + 1)]
        figures = [_figures(study, out, prefix) for study, prefix in zip(studies, prefixes, strict=True)]
        included = [(figure["pdf"], figure["caption"]) for own in figures for figure in own]
        write_atomically(out / "report.tex", latex.document(tables, included))
        write_atomically(out / "report.html", _page(studies, figures))
        for ending, format in SUFFIXES.items():
            write_atomically(out / f"tables{ending}", FORMATS[format](tables))
    say(f"Wrote {out if single else out / 'report.html, with tables and figures beside it'}")


def _embedded(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _figures(study: Study, folder: Path | None, prefix: str) -> list[dict[str, str]]:
    """Draw a study's plots, and save them in the folder if there is one."""
    figures: list[dict[str, str]] = []
    for plot in study_plots(study):
        earlier = sum(figure["kind"] == plot.kind for figure in figures)
        stem, png = f"{prefix}{plot.kind}{f'-{earlier + 1}' if earlier else ''}", render(plot.figure, "png")
        if folder:
            write_atomically(folder / f"{stem}.png", png)
            write_atomically(folder / f"{stem}.pdf", render(plot.figure, "pdf"))
        figures.append(
            {"kind": plot.kind, "caption": plot.caption, "pdf": f"{stem}.pdf", "source": _embedded(png)}
        )
    return figures


def _gallery(group: Group) -> dict[str, Any]:
    title = f"{group.row} / {group.column}, seed {group.first.record['seed']}"
    if group.first.is_transfer:
        title = f"{group.row}, seed {group.first.record['seed']}, on its own test problems"
    if "test" not in group.first.record["accuracy"]:
        return {"title": title, "failures": [], "note": "The test split was not scored."}
    try:
        found = list(failures(group.first.run, FAILURES))
    except UserError as error:
        return {"title": title, "failures": [], "note": f"The problems cannot be drawn. {error}"}
    drawn = [
        {"name": one.name, "facts": one.facts, "source": _embedded(render(one.figure, "png"))}
        for one in found
    ]
    return {
        "title": title,
        "failures": drawn,
        "note": "" if drawn else "No test problem was answered wrongly.",
    }


def _run_table(study: Study) -> Table:
    rows = []
    for group in study.groups:
        for result in group.members:
            record, split = result.record, result.split
            low, high = record["interval"][split]
            texts = (
                record["seed"],
                record["selected_epoch"] or "",
                f"{record['scored'][split]:,}",
                f"{100 * record['accuracy'][split]:.1f}",
                f"{100 * low:.1f}–{100 * high:.1f}",
            )
            rows.append(Row(f"{group.row} / {group.column}", [Cell(str(text)) for text in texts]))
    columns = ["Seed", "Selected epoch", "Problems scored", "Accuracy (%)", "95% interval"]
    return Table(title="Every run", columns=columns, rows=rows)


def _page(studies: Sequence[Study], figures: Sequence[list[dict[str, str]]]) -> str:
    sections = []
    for study, own in zip(studies, figures, strict=True):
        *main, costs = headline_tables(study)
        others = [by for by in (None, *breakdowns(study)) if by != study.layout.by]
        trained = list({group.first.run.folder: group for group in study.groups}.values())
        sections.append(
            {
                "title": study.title,
                "main": main,
                "costs": costs,
                "figures": own,
                "details": {f"By {by}" if by else "Overall": accuracy_tables(study, by) for by in others}
                | {"Every run": [_run_table(study)]},
                "galleries": [_gallery(group) for group in trained[:GALLERIES]],
                "undrawn": len(trained[GALLERIES:]),
            }
        )
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return pages.get_template("page.html").render(sections=sections)
