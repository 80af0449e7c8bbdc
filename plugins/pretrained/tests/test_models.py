import json
from pathlib import Path

import pytest
import torch

import avrcore
import avrcore_pretrained
from avrcore import UserError
from avrcore.cli import main
from avrcore.runs import Run

for plugin in ("raven", "bongard", "factored", "supervised", "lab"):
    pytest.importorskip(f"avrcore_{plugin}")

HOME = Path(avrcore_pretrained.__file__).parent


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def cli(command):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        output = capsys.readouterr()
        assert not stop.value.code, output.err
        return output.out

    return cli


def test_they_are_small_and_name_no_file_of_another_machine():
    assert sum(path.stat().st_size for path in HOME.glob("models/*/*")) < 5e6
    for folder in HOME.glob("models/*"):
        run = Run(folder)
        assert (run.recipe.data.config.root, run.recipe.data.config.table) == (None, None)
        assert f"{run.results['accuracy']['test']:.1%}" in (folder / "README.md").read_text()


@pytest.mark.parametrize(("name", "least"), [("iraven", 0.9), ("bongard_logo", 0.65)])
def test_they_solve_new_problems(name, least):
    results = avrcore.evaluate(f"pretrained/{name}", {"data.count": 140, "data.seed": 77})
    assert results["training_known"] and results["accuracy"]["test"] > least


def test_a_puzzle_is_made_solved_and_explained(cli):
    cli("data generate iraven --set data.count=7 --set data.seed=77 --out puzzles")
    puzzle = "puzzles/center_single/RAVEN_0_train.npz"
    [solution] = json.loads(cli(f"solve pretrained/iraven {puzzle} --json"))
    facts = json.loads(cli(f"explain pretrained/iraven {puzzle} --out why.png --json"))
    assert solution["answer"] == facts["answer"] == facts["label"]
    assert {reason["subject"].partition(" of ")[2] for reason in facts["reasons"]} == {"all shapes"}
    assert "pretrained/iraven" in cli("list") and "pretrained/iraven" in cli(
        "report pretrained/iraven --out r"
    )


def test_a_run_starts_from_one_and_inherits_what_it_trained_on(cli):
    settings = "--set data.count=35 --set train.epochs=1 --set optimizer.lr=1e-9 --set data.seed=77"
    cli(f"run recipes/best/iraven_cpu.toml {settings} --set train.init=pretrained/iraven --out tuned")
    assert Run("tuned").settings["train"]["init"] == "pretrained/iraven"
    ours, theirs = (avrcore.load(name).state_dict() for name in ("tuned", "pretrained/iraven"))
    torch.testing.assert_close(ours, theirs)
    cli("data generate iraven --set data.count=35 --out seen")
    for path in list(Path("seen").glob("*/*_train.npz")):
        path.rename(path.with_name(path.name.replace("RAVEN_", "RAVEN_90").replace("train", "test")))
    for name in ("tuned", "pretrained/iraven"):
        assert avrcore.evaluate(name, {"data.root": "seen", "data.count": None})["left_out"]["test"] > 0


def test_a_slip_in_the_name_is_corrected():
    with pytest.raises(UserError, match="Did you mean 'pretrained/iraven'"):
        avrcore.load("pretrained/iravn")
