import re
from pathlib import Path

from PIL import Image

import avrcore
from avrcore_lab.sweep.file import read_sweep
from avrcore_lab.sweep.plan import plan

DOCS = Path(__file__).parents[3] / "docs"
TINY = "--set data.count=30 --set data.size=16"
SHORT = "--set train.epochs=1 --set train.batch_size=9 --set train.precision=fp32 --set optimizer.name=adam"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_manual_lists_every_sweep_with_its_number_of_runs():
    listed = {}
    for names, counts in re.findall(
        r"^\| (`.*?`) \| .* \| ([\d, ]+) \|", (DOCS / "lab.md").read_text(), re.M
    ):
        first, *others = re.findall("`(.*?)`", names)
        # "`analogy_table3`, `4`" abbreviates the second name.
        whole = [first[: -len(name)] + name if name[0].isdigit() else name for name in others]
        listed |= zip([first, *whole], map(int, counts.split(",")), strict=True)
    files = (DOCS.parent / "recipes/sweeps").glob("*.toml")
    plans = {file.stem: plan(read_sweep(str(file)), {}, [], Path("runs"), on_cpu=False) for file in files}
    assert listed == {name: len(list(runs)) for name, runs in plans.items()}


def test_the_tutorial_goes_from_nothing_to_a_table_and_a_figure(cli):
    Path("first.toml").write_text(*blocks("tutorial.md", "toml"))
    Path("puzzle").mkdir()
    names = [f"{kind}_{index}" for kind in ("context", "choice") for index in range(8)]
    for name, panel in zip(names, avrcore.open_dataset("iraven", count=30, size=16)[0].panels, strict=True):
        Image.fromarray(panel[0].numpy()).save(f"puzzle/{name}.jpg")

    smaller = {"data": TINY, "audit": TINY, "sweep": f"{TINY} {SHORT} --device cpu"}
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        _, command, subject, *_ = line.split()
        cli(f"{line.removeprefix('avrcore ')} {'' if '/' in subject else smaller.get(command, '')}")

    table = Path("report/tables.tex").read_text()
    assert r" & RAVEN (Center only) & I-RAVEN (Center only) \\" in table and "over 3 seeds" in table
    for model in ("PredRNet", "SSPredRNet"):
        assert re.search(
            rf"^{model}( & (\\textbf{{)?[\d.]+ \$\\pm\$ [\d.]+}}?){{2}} \\\\$", table, re.MULTILINE
        )
    for figure in ("report/accuracy", "report/learning", "problems", "problem", "run", "puzzle"):
        assert Image.open(f"{figure}.png").width > 400


def test_the_references_sweep_file_is_valid(tmp_path):
    (file := tmp_path / "example.toml").write_text(*blocks("lab.md", "toml"))
    assert len(list(plan(read_sweep(str(file)), {}, [], tmp_path, on_cpu=False))) == (16 - 2) * 3
