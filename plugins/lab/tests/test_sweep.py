import json
import shutil
import time
from contextlib import suppress
from pathlib import Path

import pytest

from avrcore.errors import UserError
from avrcore.recipe import resolve_recipe
from avrcore.registry import registry
from avrcore_lab.report.collect import collect
from avrcore_lab.report.plots import study_plots
from avrcore_lab.sweep.file import read_sweep
from avrcore_lab.sweep.local import Local
from avrcore_lab.sweep.plan import folder_names, plan
from avrcore_lab.sweep.quotes import published_percent, quoted_figures, recipe_of


def write(toy, text=""):
    Path("grid.toml").write_text(f"recipes = [{json.dumps(str(toy))}]\n{text}")


def planned(overrides=(), only=()):
    return list(plan(read_sweep("grid.toml"), dict(overrides), only, Path("out"), on_cpu=True))


def test_a_dry_run_lists_the_grid_and_writes_nothing(toy, cli):
    write(
        toy,
        "seeds = [1, 2]\nskip = [{ optimizer.lr = 0.2, data.seed = 4 }]\n"
        "[grid]\noptimizer.lr = [0.1, 0.2]\ndata.seed = [3, 4]",
    )
    lines = cli("sweep grid.toml --dry-run --device cpu").out.splitlines()
    cells = ["0.1/3", "0.1/4", "0.2/3"]
    assert [line.split()[:2] for line in lines] == [
        ["new", f"{cell}/seed{s}"] for s in (1, 2) for cell in cells
    ]
    assert not Path("runs").exists()


def test_an_axis_and_the_command_win_over_the_file(toy, cli):
    write(
        toy,
        "seeds = [1, 2]\nset.train = { epochs = 3, batch_size = 4 }\n"
        "[axes.length]\nshort = {}\nlong = { train.epochs = 9, seeds = [7] }",
    )
    assert [(run.name, run.recipe.train.epochs) for run in planned()] == [
        ("short/seed1", 3),
        ("long/seed7", 9),
        ("short/seed2", 3),
    ]
    (run,) = planned(
        {"train.batch_size": 1, "train.seed": 5, "data.root": "/d/{data.name}/{length}/{x}"}, ["length=long"]
    )
    assert (run.name, run.recipe.train.batch_size) == ("long/seed5", 1)
    assert run.recipe.data.config.root == Path("/d/toy/long/{x}")


def test_labels_make_distinct_folders_inside_the_sweep():
    names = folder_names(["../up", "up", "UP", "..", "logs", "a/b", "中"]).values()
    assert len({name.lower() for name in names}) == 7
    assert all(name and "/" not in name and name[0] != "." and name != "logs" for name in names)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("seed = [1]", "", "Did you mean 'seeds'"),
        ("seeds = [1, 1]", "", "lists a seed twice"),
        ("grid.train.epochs = 3", "", "must list the values"),
        ("grid.train.epochs = []", "", "at least one value"),
        ("grid.train.epoch = [1]", "", "Did you mean 'epochs'"),
        ("grid.train.epochs = [1, -1]", "", "train.epochs '-1'"),
        ("axes.model = ['a']", "", "axes.model must be a table"),
        ("evaluate.other.train.epochs = 1", "", "only data.* and eval.*"),
        ("report.columns = 'size'", "", "no axis 'size'"),
        ("quoted = { source = 's', columns = ['a'], percent.m = [1, 2] }", "", "must list 1 figure"),
        (f"grid.data.seed = {list(range(200))}\ngrid.train.epochs = {list(range(200))}", "", "40,000 runs"),
        ("grid.train.epochs = [1, 2]", "--only train.epochs=3", "has no label '3'"),
        ("grid.optimizer.lr = [0.001, 0.1]", "--set optimizer.lr=0.01", "the axis optimizer.lr of"),
        ("grid.optimizer.lr = [0.1]", "--set optimizer.lr=0.01", "labels would be untrue"),
        ("axes.n = { a = {}, b.train.epochs = 9 }", "--only n=b --set train.epochs=1", "the axis n of"),
        ("report.choose = ['size']", "", "report.choose: there is no axis 'size'"),
        ("quoted = { source = 's', columns = ['a'], percent.m = 'recipe' }", "", "no one recipe"),
        ("", "--sbatch mem=1G", "Add --slurm"),
        ("", "--slurm --sbatch gpu", "KEY=VALUE"),
        ("", "--out grid.toml", "is a file"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_refused_before_any_run(toy, cli, text, options, message):
    write(toy, text)
    assert message in cli(f"sweep grid.toml --device cpu {options}", 2).err
    assert not Path("runs").exists()


def test_it_survives_failures_then_skips_what_finished(toy, cli):
    write(toy, "grid.data.fault = ['crash', 'raise', 'none']")
    said = cli("sweep grid.toml --device cpu --out out", 1).err
    assert "crash/seed12345: FAILED: its process ended with status 9" in said
    assert "raise/seed12345: FAILED: RuntimeError('no shades today')" in said
    assert "Traceback" in Path("out/logs/raise/seed12345.log").read_text()
    assert "left out: crash/seed12345, raise/seed12345." in cli("report out").out
    written = Path("out/none/seed12345/results.json").stat().st_mtime_ns

    assert "1 already finished" in cli("sweep grid.toml --device cpu --out out --only data.fault=none").err
    assert Path("out/none/seed12345/results.json").stat().st_mtime_ns == written
    assert "different recipe" in cli("sweep grid.toml --device cpu --out out --set train.epochs=1", 2).err


def test_a_stopped_sweep_saves_its_runs_and_resumes_them(toy, cli, monkeypatch):
    write(toy, "set.train.epochs = 120\nset.train.snapshots = false")
    log = Path("out/logs/seed12345.log")

    def interrupt(_):
        for _ in range(60_000):
            if log.exists() and "Epoch 1/" in log.read_text():
                break
            time.sleep(0.002)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("avrcore_lab.sweep.local.wait", interrupt)
        cli("sweep grid.toml --device cpu --out out", 130)
    assert cli("sweep grid.toml --device cpu --out out --dry-run").out.startswith("resume")
    cli("sweep grid.toml --device cpu --out out")
    assert log.read_text().count("Epoch 1/") == log.read_text().count("Epoch 120/") == 1


def test_evaluations_make_a_transfer_matrix(toy, cli, in_process):
    write(
        toy,
        "[axes.data]\nA = {}\nB = { data.seed = 1 }\n"
        "[evaluate]\nown = {}\ntwins = { data.fault = 'twins', data.seed = 2 }",
    )
    cli("sweep grid.toml --device cpu --out out")
    own, other = (
        json.loads(Path(f"out/B/seed12345/{name}.json").read_text())
        for name in ("results", "evaluations/own")
    )
    assert other["accuracy"]["test"] == own["accuracy"]["test"]
    table = cli("report out --format markdown --out report").out
    assert "|  | own | twins |" in table
    assert f"| B | {100 * own['accuracy']['test']:.1f} |" in table
    assert Path("report/transfer.png").exists()


def test_a_recipes_published_figure_is_not_claimed_for_its_variants(toy, cli, in_process):
    write(toy, "[axes.model]\nplain = {}\nvariant = { train.epochs = 1 }")
    cli("sweep grid.toml --device cpu --out out")
    table = cli("report out --format markdown").out
    assert "| plain † | 77.7 |" in table and "variant †" not in table and "| toy † | 77.7 |" in table


def test_runs_are_dealt_to_every_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # as with too old a driver
    assert set(Local([], None).slots) == {"cpu"}
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("avrcore.hardware._require_kernels", lambda device: None)
    assert Local([], None).slots == Local(["cuda"], None).slots == ["cuda:0", "cuda:1"]
    assert Local([], 3).slots == ["cuda:0", "cuda:1", "cuda:0"]
    assert Local(["cuda:1"], None).slots == ["cuda:1"]


@pytest.mark.parametrize(
    "name", [name for name in registry().recipes() if name.startswith("recipes/sweeps/")]
)
def test_shipped_sweeps_resolve_and_repeat_no_figure_of_their_recipes(name):
    sweep = read_sweep(name)
    runs = list(plan(sweep, {"train.seed": 1}, [], Path("out"), on_cpu=False))
    assert len({run.name for run in runs}) == len(runs) > 1
    if not (quoted := quoted_figures(sweep)):
        return
    if not sweep.layout.by:
        assert set(quoted.columns) == set(sweep.evaluations or (run.column for run in runs))
    for row, figures in sweep.quoted.percent.items():
        for column, figure in zip(quoted.columns, figures, strict=True):
            with suppress(UserError):
                assert figure != published_percent(sweep, recipe_of(sweep, row, column), column), (
                    row,
                    column,
                )
    # A recipe that the sweep turns to another dataset or regime has no figure for that cell.
    for run in runs:
        if sweep.cited.get((run.row, run.column)) == "recipe":
            assert resolve_recipe(run.task.recipe).recipe.data == run.recipe.data, run.name


@pytest.mark.parametrize(
    ("table", "row", "figures"),
    [
        ("predrnet_table1a", "WReN", (62.6, 16.8, 30.3, 23.8)),
        ("predrnet_table3a", "PredRNet", (100, 99.5, 99.9, 99.8)),
        ("predrnet_table4a", "SSPredRNet", (None, 72.9, 89.2, 61.4, 66.7, 72.6)),
        ("analogy_table6", "CoPINet", (23.75, 18.75, 30, 26.25, 18.75, 26.25)),
    ],
)
def test_a_sweep_takes_its_figures_from_recipes(table, row, figures):
    assert quoted_figures(read_sweep(f"recipes/sweeps/{table}.toml")).percent[row] == figures


def test_set_may_not_merge_labels_that_differ_by_their_recipes(cli):
    command = "sweep recipes/sweeps/predrnet_fig5.toml --dry-run --only dataset=RAVEN --set"
    assert "'RAVEN' and 'RAVEN-FAIR' the same experiment" in cli(f"{command} data.name=iraven", 2).err
    assert cli(f"{command} train.epochs=1").out.startswith("new")


@pytest.fixture
def in_process(monkeypatch):
    """Spares a test that is not about workers the time that they take to start."""

    def perform(_, runs, logs):
        yield from ((run, run.task.perform("cpu"), logs) for run in runs)

    monkeypatch.setattr(Local, "perform", perform)


def test_an_evaluation_is_of_the_weights_that_the_run_has_now(toy, cli, in_process):
    write(toy, "evaluate.other = { data.seed = 2 }")
    cli("sweep grid.toml --device cpu --out out")
    path = Path("out/seed12345/evaluations/other.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"accuracy": {"test": 0.123}}))
    assert "1 already finished" in cli("sweep grid.toml --device cpu --out out").err
    assert "12.3" in cli("report out").out

    for file in ("results.json", "best.safetensors", "state.safetensors"):
        Path("out/seed12345", file).unlink()
    cli(f"run {toy} --out out/seed12345 --set optimizer.lr=0.1 --device cpu")
    assert "no finished run" in cli("report out", 2).err
    cli("sweep grid.toml --device cpu --out out --set optimizer.lr=0.1")
    assert "| toy | 100.0 |" in cli("report out --format markdown").out


def test_more_epochs_extend_a_finished_sweep(toy, cli, in_process):
    write(toy)
    cli("sweep grid.toml --device cpu --out out")
    cli("sweep grid.toml --device cpu --out out --set train.epochs=3")
    assert json.loads(Path("out/seed12345/results.json").read_text())["epochs"] == 3


def test_workers_load_the_files_given_with_plugin(toy, cli):
    Path("idea.py").write_text(
        "import avrcore, lab_toy\n@avrcore.register('reasoner.idea')\nclass Idea(lab_toy.Compare): ..."
    )
    write(toy, "set.reasoner.name = 'idea'")
    try:
        cli("--plugin idea.py sweep grid.toml --device cpu --out out")
    finally:
        registry.cache_clear()
    assert Path("out/seed12345/results.json").exists()


def test_changed_files_are_noticed(toy, cli, in_process):
    def release(folder, keys):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "test.txt").write_text(" ".join(map(str, keys)))

    release("own", range(80, 120)), release("other", range(200, 230))
    write(toy, "set.data.root = 'own'\nevaluate.other = { data.root = 'other' }")
    command = "sweep grid.toml --device cpu --out out"
    cli(command)
    assert cli(f"{command} --dry-run").out.startswith("finished")
    release("other", range(200, 210))
    assert cli(f"{command} --dry-run").out.startswith("check")
    cli(command)
    assert json.loads(Path("out/seed12345/evaluations/other.json").read_text())["scored"]["test"] == 10
    release("own", range(80, 100))
    assert "'test' problems have changed" in cli(command, 1).err


def test_two_files_of_one_name_share_neither_a_folder_nor_a_table(toy, cli, in_process):
    write(toy)
    Path("b").mkdir()
    shutil.copy("grid.toml", "b")
    cli("sweep grid.toml --device cpu")
    assert "another sweep file" in cli("sweep b/grid.toml --device cpu", 2).err
    cli("sweep b/grid.toml --device cpu --out runs/b")
    assert {"grid (runs/b)", "grid (runs/grid)"} <= set(cli("report runs").out.splitlines())
    Path("grid.toml").rename("renamed.toml")
    assert "1 already finished" in cli("sweep renamed.toml --device cpu --out runs/grid").err


def test_a_grid_is_compared_on_validation_and_only_its_winner_on_test(toy, cli, in_process):
    write(toy, "grid.optimizer.lr = [0.001, 0.1]")
    assert (
        "test" not in cli("sweep grid.toml --device cpu --out out").err.partition("[1/2]")[2].split("\n")[0]
    )
    for rate, accuracy in (("0.001", {"val": 0.5, "test": 0.99}), ("0.1", {"val": 0.6, "test": 0.44})):
        path = Path("out", rate, "seed12345/results.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"accuracy": accuracy}))
    assert (
        "Best on validation for toy: optimizer.lr=0.1 (60.0%)"
        in cli("sweep grid.toml --device cpu --out out").err
    )
    table = cli("report out --format markdown").out
    assert "| toy | 50.0 | 60.0 |" in table and "| toy | optimizer.lr=0.1 | 60.0 | 44.0 |" in table
    cli("report out --out page.html")
    assert "99.0" not in table and ">99.0<" not in Path("page.html").read_text()
    (axes,) = next(study_plots(*collect([Path("out")]))).figure.axes
    assert (axes.get_ylabel(), list(axes.lines[0].get_ydata())) == ("Validation accuracy (%)", [50, 60])

    write(toy, "grid.optimizer.lr = [0.001, 0.1]\nreport.choose = []")
    cli("sweep grid.toml --device cpu --out out")
    assert "| toy | 99.0 | 44.0 |" in cli("report out --format markdown").out


def test_components_that_do_not_fit_are_refused_before_any_run(cli):
    Path("grid.toml").write_text(
        'recipes = ["recipes/sspredrnet_iraven.toml"]\ngrid.reasoner.blocks = [1, 0]'
    )
    assert "(0/seed12345): reasoner 'prb' does not fit" in cli("sweep grid.toml --device cpu", 2).err
    assert not Path("runs").exists()
