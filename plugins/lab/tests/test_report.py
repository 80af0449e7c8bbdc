import csv
import io
import json
import re
import shutil
import subprocess
import tomllib
from html import escape
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from avrcore.runs import Run
from avrcore_lab.report import latex
from avrcore_lab.report.costs import count_flops
from avrcore_lab.report.formats import as_csv, as_markdown
from avrcore_lab.report.gallery import margins
from avrcore_lab.report.table import Cell, Row, Table

HOSTILE = "=a_b & <script>x</script> | $\\x$ 5% #{~^} [b]é中β"


@pytest.fixture
def add(toy_run, cli):
    """Copies the toy run into runs/, with another seed and accuracy."""

    def copy(folder, seed, accuracy, name="toy", lr=None, **results):
        folder = Path(shutil.copytree(toy_run, Path("runs", folder)))
        recipe = tomllib.loads((folder / "recipe.toml").read_text())
        recipe["train"]["seed"] = seed
        recipe["optimizer"]["lr"] = lr or recipe["optimizer"]["lr"]
        (folder / "recipe.toml").write_text(tomli_w.dumps(recipe))
        changes = {
            "run.json": {"name": name},
            "results.json": {"seed": seed, "accuracy": {"test": accuracy}, **results},
        }
        for file, changed in changes.items():
            (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changed))
        return folder

    return copy


def as_sweep(runs, report=(), quoted=None, corner="", changed=()):
    """Make runs/ a sweep's folder; `runs` gives each run's row and column."""
    entries = {
        name: {"row": row, "column": column, "changed": changed} for name, (row, column) in runs.items()
    }
    manifest = {
        "format": 1,
        "title": "T",
        "corner": corner,
        "report": dict(report),
        "quoted": quoted,
        "runs": entries,
    }
    Path("runs/sweep.json").write_text(json.dumps(manifest))


def cells(cli, options=""):
    lines = csv.DictReader(io.StringIO(cli(f"report runs --format csv {options}").out))
    return {
        (line["kind"], line["row"], line["column"]): line["text"]
        for line in lines
        if "cost" not in line["table"]
    }


def test_seeds_are_summarised_beside_the_published_figure_and_chance(add, cli):
    for seed, accuracy in enumerate((0.5, 0.6, 1.0)):
        add(f"{seed}", seed, accuracy)
    add("again", 0, 0.5)
    (add("unfinished", 9, 0.0) / "results.json").unlink()
    assert cells(cli) == {
        ("measured", "toy", "toy"): "70.0 ± 26.5",
        ("quoted", "toy", "toy"): "77.7",
        ("chance", "Chance", "toy"): "33.3",
    }
    assert cells(cli, "--statistic median")["measured", "toy", "toy"] == "60.0 (50.0–100.0)"
    text = cli("report runs").out
    assert all(
        part in text
        for part in ("over 3 seeds", "toy †", "A paper", "1 run(s) are unfinished", "1 run(s) repeat")
    )


def test_a_breakdown_has_its_own_published_figures(add, cli):
    add("a", 1, 0.5, breakdown={"test": {"shade": {"dark": 0.25, "light": 0.75}}})
    found = cells(cli, "--by shade")
    assert [found["measured", "toy", part] for part in ("dark", "light", "All")] == ["25.0", "75.0", "50.0"]
    assert found["quoted", "toy", "dark"] == "66.6"
    assert "Did you mean 'shade'" in cli("report runs --by shades", 2).err


@pytest.mark.parametrize(
    ("difference", "heading"),
    [
        ({"provenance": "look-alike"}, "provenance look-alike"),
        ({"scaled_down": True}, "scaled down"),
        ({"whole": False}, "not the whole dataset"),
    ],
)
def test_lesser_runs_are_neither_averaged_in_nor_compared_with_quotes(add, cli, difference, heading):
    add("a", 1, 0.9), add("b", 2, 0.1, **difference)
    found = cells(cli)
    assert found["measured", "toy", f"toy ({heading})"] == "10.0"
    assert sorted(text for (kind, _, _), text in found.items() if kind == "measured") == ["10.0", "90.0"]
    assert ("quoted", "toy", f"toy ({heading})") not in found


def test_other_settings_or_problems_make_other_rows(add, cli):
    add("a", 1, 0.9, lr=0.1), add("b", 2, 0.1, lr=0.2)
    assert cells(cli)["measured", "toy (optimizer.lr=0.2)", "toy"] == "10.0"
    info = add("c", 3, 0.5, lr=0.2) / "run.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"data": {"test": "other"}}))
    assert sorted(text for (kind, _, _), text in cells(cli).items() if kind == "measured") == [
        "10.0",
        "50.0",
        "90.0",
    ]


def test_a_sweep_quotes_and_averages_only_what_compares(add, cli):
    add("a", 1, 0.2), add("b", 1, 0.4)
    places = {"a": ("Ours", "X"), "b": ("Ours", "Y")}
    quoted = {"source": "S", "columns": ["X", "Y"], "percent": {"Theirs": [50, 70], "Humans": [None, 84.4]}}
    as_sweep(places, {"average": True}, quoted)
    found = cells(cli)
    assert (found["measured", "Ours", "Average"], found["quoted", "Theirs", "Average"]) == ("30.0", "60.0")
    assert [column for _, row, column in found if row == "Humans"] == ["Y"]

    as_sweep(places, quoted=quoted | {"apart": "other problems."})
    ours, theirs, _ = cli("report runs --format markdown").out.split("### ")[1:]
    assert "Theirs" not in ours and "| Theirs † | 50.0 | 70.0 |" in theirs and "other problems" in theirs

    as_sweep(places, quoted=quoted, changed=["reasoner.blocks=1"])
    text = cli("report runs").out
    assert (
        "Theirs" not in text
        and "run with reasoner.blocks=1" in text
        and "Quoted figures are left out" in text
    )

    add("c", 1, 0.4, provenance="look-alike")
    as_sweep(places | {"c": ("Ours", "Z")}, {"average": True})
    assert not any(column == "Average" for _, _, column in cells(cli))


@pytest.mark.parametrize("facts", [{}, {"whole": False}, {"scaled_down": True}])
def test_the_core_decides_what_compares(add, cli, facts):
    add("a", 1, 0.2, **facts)
    as_sweep({"a": ("Ours", "X")}, quoted={"source": "S", "columns": ["X"], "percent": {"Theirs": [50]}})
    assert (("quoted", "Theirs", "X") in cells(cli)) == (not facts)


def test_links_are_followed_and_other_tools_files_passed_over(add, cli):
    add("a", 1, 0.2)
    add("b", 2, 0.4).rename("elsewhere")
    for link, target in (("b", "../elsewhere"), ("latest", "a"), ("loop", "."), ("up", ".."), ("gone", "x")):
        Path("runs", link).symlink_to(target)
    Path("runs/sacred").mkdir()
    for file in ("run.json", "sweep.json"):
        Path("runs/sacred", file).write_text('{"status": "COMPLETED"}')
    assert cells(cli)["measured", "toy", "toy"] == "30.0 ± 14.1"
    as_sweep({"a": ("Ours", "X"), "b": ("Ours", "Y"), "failed": ("Theirs", "X")})
    assert cells(cli)["measured", "Ours", "Y"] == "40.0"
    assert "1 run(s) are unfinished, failed or unscored, and left out: failed." in cli("report runs").out
    assert "left out" not in cli("report runs/b").out


def test_the_test_split_is_called_test(add, cli):
    (add("a", 1, 0.2) / "results.json").write_text(
        json.dumps(Run("runs/a").results | {"accuracy": {"train": 0.9, "val": 0.8, "test": 0.7}})
    )
    as_sweep({"a": ("Ours", "X")}, quoted={"source": "S", "columns": ["All"], "percent": {"Theirs": [50]}})
    table = cli("report runs --by split --format markdown").out
    assert "|  | train | val | test |" in table and "| Ours | 90.0 | 80.0 | 70.0 |" in table
    assert "| Theirs † |  |  | 50.0 |" in table


def test_only_the_versions_of_the_code_that_ran_part_seeds(add, cli):
    for seed, changed in enumerate([{}, {"avrcore-pgm": "9", "unrelated": "1"}, {"lab-toy": "2"}]):
        path = add(f"{seed}", seed, seed / 10) / "run.json"
        info = json.loads(path.read_text())
        path.write_text(json.dumps(info | {"versions": info["versions"] | changed}))
    found = {row: text for (kind, row, _), text in cells(cli).items() if kind == "measured"}
    assert found == {"toy (lab-toy=1)": "5.0 ± 7.1", "toy (lab-toy=2)": "20.0"}


def test_flops_are_those_of_the_layers(toy_run):
    convolution, linear = 4 * (2 * 2) * 4 * (4 * 4), 2 * (3 * 2) * (4 * 4)
    recipe = Run(toy_run).recipe_with({})
    assert count_flops.__wrapped__(recipe) == 2 * (convolution + linear)


def test_failures_are_ranked_by_the_wrong_choices_lead():
    scores = np.array([[[0, 3, 1]], [[0, 3, 1]], [[0, 3, 1]], [[0, 3, 1]]], float)
    assert margins(scores, np.array([[0], [1], [2], [-1]])).tolist() == [3, -np.inf, 2, -np.inf]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_in_every_file(add, cli):
    folder = add("a", 1, 0.2)
    add("b", 1, 0.4)
    with np.load(folder / "scores.npz") as file:
        arrays = dict(file)
    np.savez(folder / "scores.npz", **arrays | {"test/scores": -np.eye(3)[arrays["test/answers"]]})
    as_sweep({"a": (HOSTILE, "10"), "b": ("_under", "1000")}, corner="data.train_limit")
    assert HOSTILE in cli("report runs --out report").out

    page = Path("report/report.html").read_text()
    assert escape(HOSTILE) in page and "<script" not in page
    assert all(source.startswith("data:image/png") for source in re.findall('(?:src|href)="([^"]*)"', page))
    assert page.count("with the model's wrong choice marked") >= 3
    assert f"'{HOSTILE}" in [
        line["row"] for line in csv.DictReader(io.StringIO(Path("report/tables.csv").read_text()))
    ]
    assert r"| =a\_b \& \<script\>x\</script\> \| \$\\x\$" in Path("report/tables.md").read_text()
    assert r"=a\_b \& $<$script$>$" in Path("report/tables.tex").read_text()
    assert Path("report/curve.pdf").exists() and Path("report/learning.png").exists()
    if shutil.which("pdflatex"):
        subprocess.run(
            ["pdflatex", "-halt-on-error", "report"], cwd="report", check=True, stdin=subprocess.DEVNULL
        )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX")
def test_any_character_compiles(tmp_path):
    names = ["".join(map(chr, range(start, start + 32))) for start in range(0, 0x400, 32)] + [
        "[x]",
        "*",
        "a--b",
    ]
    table = Table(title=HOSTILE, columns=[HOSTILE], rows=[Row(name, [Cell("1 ± 2")]) for name in names])
    (tmp_path / "all.tex").write_text(latex.document([table], []))
    subprocess.run(["pdflatex", "-halt-on-error", "all"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


@given(st.text() | st.text('=+-@|\\\n\r\t," a'))
def test_no_name_breaks_a_row_or_starts_a_formula(name):
    tables = [Table(title="T", columns=["c"], rows=[Row(name, [Cell("1")])])]
    _, line = csv.reader(io.StringIO(as_csv(tables), newline=""))
    assert not line[1].lstrip().startswith(tuple("=+-@"))
    row = as_markdown(tables).split("\n")[4]
    assert re.sub(r"\\.", "", row).count("|") == 3


def test_mistakes_are_explained(add, cli):
    assert "no such folder" in cli("report nowhere", 2).err
    assert "no finished run" in cli("report .", 2).err
    folder = add("a", 1, 0.5)
    assert "name a folder" in cli("report runs --out figure.png", 2).err
    (folder / "scores.npz").write_text("cut")
    cli("report runs --out page.html")
    assert "scores.npz: missing or damaged" in Path("page.html").read_text()
    (folder / "results.json").write_text("{")
    assert "results.json: not valid JSON" in cli("report runs", 2).err


def test_a_column_of_several_datasets_names_them(add, cli):
    add("a", 1, 0.2, dataset="raven")
    add("b", 1, 0.4, dataset="iraven")
    as_sweep({"a": ("Ours", "X"), "b": ("I-RAVEN", "X")})
    assert {row for kind, row, _ in cells(cli) if kind == "measured"} == {"Ours (on raven)", "I-RAVEN"}


def test_the_best_figure_is_bold_and_each_latex_table_has_a_label(add, cli):
    add("a", 1, 0.2, name="low")
    add("b", 1, 0.4, name="high")
    text = cli("report runs --format latex").out
    assert re.findall(r"\\textbf\{(.*?)\}", text) == ["40.0"]
    assert re.findall(r"\\label\{(.*?)\}", text) == ["tab:runs", "tab:runs-cost"]
