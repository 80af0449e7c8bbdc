"""The commands. Each imports its work when called, so that help is instant."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from avrcore import UserError
from avrcore.cli import DeviceOption, JsonOption, RunArgument, SetOption, open_store, say
lazy from avrcore.recipe import parse_overrides, registry
lazy from avrcore.runs import Run
lazy from avrcore.train import choose_device
lazy from avrcore_lab import audit as shortcuts
lazy from avrcore_lab import compare as comparing
lazy from avrcore_lab.audit_run import audit_run, describe_run
lazy from avrcore_lab.drawing import save_figure
lazy from avrcore_lab.explain.one_problem import explain_problem
lazy from avrcore_lab.explain.whole_run import explain_run
lazy from avrcore_lab.report.collect import collect
lazy from avrcore_lab.report.formats import FORMATS
lazy from avrcore_lab.report.output import write_report
lazy from avrcore_lab.report.tables import headline_tables
lazy from avrcore_lab.sweep.conduct import conduct
lazy from avrcore_lab.sweep.file import read_sweep
lazy from avrcore_lab.sweep.local import Local
lazy from avrcore_lab.sweep.slurm import Slurm


def sweep(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A TOML file, or a recipes/sweeps/... name.")],
    settings: SetOption = None,
    out: Annotated[Path | None, typer.Option(help="The folder of the runs. Default: under runs/.")] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="AXIS=LABEL", help="Keep these runs alone. Repeatable.")
    ] = None,
    devices: Annotated[
        list[str] | None,
        typer.Option("--device", help="cpu, cuda or cuda:N. Repeatable. Default: every GPU."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Runs at once. Default: one a GPU, or one a core.")
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the runs to Slurm, and wait.")] = False,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An sbatch option, such as partition=gpu.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and list the runs.")] = False,
) -> None:
    """Run a grid of recipes, settings and seeds. Repeat it to resume."""
    if sbatch and not slurm:
        raise UserError("--sbatch applies to Slurm alone. Add --slurm.")
    described = read_sweep(file)
    place = Slurm(devices or [], jobs, sbatch or []) if slurm else Local(devices or [], jobs)
    folder = (out or Path("runs", Path(file).stem)).expanduser()
    if not conduct(described, parse_overrides(settings or []), only or [], folder, place, dry_run=dry_run):
        raise typer.Exit(1)


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs, or folders of runs.")],
    by: Annotated[
        str | None, typer.Option(help="Break accuracy down by split, or by any tag, such as configuration.")
    ] = None,
    statistic: Annotated[
        Literal["mean", "median"] | None, typer.Option(help="Over seeds. Default: the sweep's, or the mean.")
    ] = None,
    format: Annotated[
        Literal["text", "markdown", "latex", "csv"], typer.Option(help="How to print the tables.")
    ] = "text",
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for every format and plot; or one .html, .md, .tex or .csv file."),
    ] = None,
) -> None:
    """Tabulate and plot runs, over seeds and beside published figures."""
    studies = collect(folders, by, statistic)
    print(FORMATS[format]([table for study in studies for table in headline_tables(study)]), end="")
    if out:
        write_report(studies, out.expanduser())


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="A run, or a folder of one experiment's seeds.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another, on the same test problems.")],
    as_json: JsonOption = False,
) -> None:
    """Test whether A's accuracy differs from B's."""
    found = comparing.compare(a, b)
    print(json.dumps(found, indent=1) if as_json else comparing.describe(found))


def explain(
    run: RunArgument,
    out: Annotated[Path, typer.Option(help="The figure to write: .png, .pdf or .svg.")],
    problem: Annotated[
        str | None,
        typer.Argument(
            metavar="[PROBLEM]",
            help="A file, a folder of pictures, or a test problem's name or number. Default: the whole run.",
        ),
    ] = None,
    problems: Annotated[
        int, typer.Option(min=8, max=10_000, help="How many test problems explain a whole run.")
    ] = 500,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw why a model chose its answer, or what a run has learnt."""
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"{out}: not a kind of figure. End the name with .png, .pdf or .svg.")

    if problem is None:
        figure, facts = explain_run(Run(run), problems, choose_device(device))
    else:
        figure, facts = explain_problem(Run(run), problem, choose_device(device))
    save_figure(figure, out.expanduser())
    say(f"Drew {out}")
    if as_json:
        print(json.dumps(facts))


def audit(
    name: Annotated[
        str, typer.Argument(metavar="NAME|RUN", help="A dataset, as in `avrcore list`; or a run's folder.")
    ],
    settings: SetOption = None,
    problems: Annotated[int, typer.Option(min=1, help="Look at this many problems a split.")] = 5000,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how far a dataset is solved, or a run answers, without reasoning."""
    if name not in registry().names("dataset") and ("/" in name or Path(name).exists()):
        found = audit_run(Run(name), parse_overrides(settings or []), problems, choose_device(device))
        text = describe_run(found)
    else:
        if device:
            raise UserError("--device: a dataset's audit runs no model. Remove it, or name a run's folder.")
        found = shortcuts.audit(open_store(name, settings), problems)
        text = shortcuts.describe(found)
    print(json.dumps(found, indent=1) if as_json else text)
