"""What `avrcore bench` runs and reports. No test depends on how long anything takes."""

import json
from contextlib import closing

import numpy as np
import pytest
import torch
from torch import nn

from avrcore.assembly import assemble
from avrcore.cli import main
from avrcore.nn import ConvNorm
from avrcore.recipe import resolve_recipe
from avrcore.train.step import Step
from avrcore_lab.bench import model_cases, path_cases, timing
from avrcore_lab.bench.baseline import Baseline, Files, make_plain
from avrcore_lab.bench.cases import Trial
from avrcore_lab.bench.recipe import small_pack
from avrcore_lab.bench.suite import choose_cases
from avrcore_lab.bench.tables import suite_lines
from avrcore_lab.bench.worker import Worker

CPU = torch.device("cpu")
RECIPE = """
data = { name = "iraven", count = 100, size = 20 }
encoder = { name = "resnet4b", widths = [4, 4], depth = 1 }
reasoner = { name = "prb", width = 4, blocks = 1 }
objective.name = "bce"
inference.name = "max_score"
train = { batch_size = 3, precision = "fp32" }
on_cpu.train.batch_size = 2
"""


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "tiny.toml").write_text(RECIPE)
    return tmp_path / "tiny.toml"


@pytest.fixture
def bench(capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(["bench", "--device=cpu", "--seconds=0", *map(str, arguments)])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return call


def test_a_recipe_is_timed_at_full_size_beside_the_baseline(bench, recipe, tmp_path):
    printed = bench(recipe, "--json", "--profile", tmp_path / "profile.txt")
    found = json.loads(printed.out)
    figures, ratios = found["figures"], found["ratios"]
    assert (found["batch_size"], found["size"]) == (3, 20)
    assert "without its [on_cpu] table" in printed.err
    assert {work["problems"] for work in figures.values()} == {3}
    assert ratios["train"] == pytest.approx(figures["plain_train"]["ms"] / figures["train"]["ms"])
    assert ratios["evaluate"] == pytest.approx(figures["plain_evaluate"]["ms"] / figures["evaluate"]["ms"])
    assert ratios["loaded"] == pytest.approx(figures["plain_evaluate_model"]["ms"] / figures["loaded"]["ms"])
    assert ratios["streamed"] == pytest.approx(figures["train"]["ms"] / figures["train_streamed"]["ms"])
    assert figures["train"]["peak_bytes"] > 3 * 16 * 20 * 20 * 4
    assert "aten::convolution_backward" in (tmp_path / "profile.txt").read_text()


def test_the_baseline_can_be_left_out(bench, recipe):
    table = bench(recipe, "--no-baseline", "--set", "train.batch_size=2").out
    assert "batch 2" in table and "Evaluation" in table and "Loaded model" in table and "Plain" not in table


def test_the_baseline_computes_the_same_scores_plainly(recipe, monkeypatch):
    model = assemble(resolve_recipe(recipe).recipe).model.eval().requires_grad_(False)
    panels = torch.randint(256, (2, 16, 1, 20, 20), dtype=torch.uint8)
    with torch.no_grad():
        expected, contiguous = model(panels), []
        make_plain(model)
        monkeypatch.delattr(ConvNorm, "folded")
        convolutions = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
        for layer in convolutions:
            layer.register_forward_hook(lambda _, __, maps: contiguous.append(maps.is_contiguous()))
        torch.testing.assert_close(model(panels), expected)
    assert contiguous == [True] * len(convolutions)


def test_a_few_batches_are_packed_and_written_at_the_size_of_a_release(recipe, tmp_path):
    pack = small_pack(resolve_recipe(recipe).recipe, {})
    files = Files(pack, tmp_path)
    assert len(pack) == 12
    with np.load(tmp_path / "5.npz") as file:
        assert file["image"].shape == (16, 1, 160, 160)
    np.testing.assert_array_equal(files[5]["image"], pack.panels([5])[0])


def test_speed_counts_only_the_last_round(monkeypatch):
    rounds = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: 0.01 * sum(rounds))
    figures = timing.speed(rounds.append, 8, CPU, 1.0)
    assert rounds == [1, 100]
    assert (figures["ms"], figures["problems_per_second"]) == pytest.approx((10, 800))


def test_peak_memory_is_the_most_held_at_once():
    def work(_):
        for _ in range(3):
            torch.empty(1000, dtype=torch.uint8)

    assert timing.peak_bytes(work, CPU) == 1000


def test_the_suite_times_the_chosen_cases_at_each_scale(bench, recipe):
    only = ["--only=generate/iraven", "--only=release/iraven", "--only=api/solve", "--only=api/load"]
    only += ["--only=path/eager", "--only=path/recompute", "--only=learn"]
    rows = json.loads(bench(recipe, "--suite", *only, "--scale=0.01", "--json").out)["cases"]
    assert {row["case"]: row["problems"] for row in rows[:-1]} == {
        "generate/iraven": 10,
        "generate/iraven_mesh": 10,
        "release/iraven": 10,
        "release/iraven_mesh": 10,
        "api/solve": 1,
        "api/load": 1,
        "path/eager": 2,
        "path/recompute": 2,
    }
    eager, recomputed, learnt = rows[-3:]
    assert (recomputed["step"], recomputed["loss_gap"]) == ("fp32, recomputed", 0)
    assert recomputed["ratio"] == recomputed["problems_per_second"] / eager["plain_problems_per_second"]
    assert (learnt["case"], learnt["tested"]) == ("learn/tiny", 20) and 0 <= learnt["accuracy"] <= 1
    assert rows[2]["ratio"] == rows[2]["problems_per_second"] / rows[2]["plain_problems_per_second"]


def test_a_failed_case_does_not_stop_the_suite(bench, tmp_path):
    table = f"--table=iraven={tmp_path / 'absent.csv'}"
    printed = bench("--suite", table, "--only=table", "--only=open/iraven", "--scale=0.01", status=1)
    assert "table/iraven ×0.01 (failed)" in printed.out and "open/iraven" in printed.out
    assert "absent.csv" in printed.out


@pytest.fixture
def trial(tmp_path):
    return Trial(1, tmp_path, "cpu", 0, True, [])


CASES = """
import os, signal

def crash(_): signal.raise_signal(signal.SIGKILL)
def bug(_): return 1 / 0
def endless(_): signal.pause()
def sound(_): return {"process": os.getpid()}
"""


def test_the_worker_survives_a_crash_a_bug_and_a_case_without_end(trial, tmp_path, monkeypatch):
    (tmp_path / "odd_cases.py").write_text(CASES)
    monkeypatch.syspath_prepend(tmp_path)
    import odd_cases

    with closing(Worker()) as worker:
        assert worker.run(odd_cases.endless, trial, 0.01) == {"skipped": "out of time"}
        assert worker.run(odd_cases.crash, trial, None) == {"error": "its process died with status -9"}
        assert worker.run(odd_cases.sound, trial, None) == worker.run(odd_cases.sound, trial, None)
        assert worker.run(odd_cases.bug, trial, None) == {"error": "ZeroDivisionError: division by zero"}
        assert worker.process is None


def test_a_path_with_other_losses_fails_and_shows_them(recipe, trial, monkeypatch):
    call = Step.__call__

    def forgetful(step, number, panels, indices):
        """As a graph would that kept adding to a total."""
        for _ in range(1 + step.plan.recompute):
            call(step, number, panels, indices)

    monkeypatch.setattr(Step, "__call__", forgetful)
    row = path_cases.compare_path(str(recipe), path_cases.PATHS["recompute"], trial)
    printed = suite_lines({"case": "path/recompute", "scale": 1} | row)
    assert "path/recompute (failed)" in printed and f"against {row['eager_losses'][0]:.4f}" in printed


def test_a_plain_model_that_does_not_fit_leaves_the_row_standing(recipe, trial, monkeypatch):
    def too_large(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Baseline, "train", too_large)
    row = model_cases.time_recipe(str(recipe), trial)
    assert row["problems"] == 3 and "plain_problems_per_second" not in row


def test_a_gpu_is_asked_the_open_questions_first(recipe):
    cases = list(choose_cases(str(recipe), {}, [], "cuda"))
    paths = [f"path/{name}" for name in ("eager", "graphs", "fp16", "recompute")]
    assert cases[:7] == [*paths, "learn/tiny", "compile/alone", "compile/graphs"]
    assert all(name.startswith("model/") for name in cases[7:])


def test_what_is_left_at_the_deadline_is_skipped(bench):
    assert bench("--suite", "--only=start", "--minutes=0").out.count("(out of time)") == 3


def test_the_suite_finds_the_installed_families(recipe):
    cases = choose_cases(str(recipe), {}, ["model", "generate"])
    assert {"model/prb/bce", "model/prb/error_contrast", "generate/pgm"} <= cases.keys()
    assert "generate/bongard_hoi" not in cases


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name a recipe"),
        (["--suite", "--only=nothing"], "matches no case"),
        (["--suite", "--table=iraven"], "DATASET=FILE"),
    ],
)
def test_mistakes_are_explained(bench, arguments, message):
    assert message in bench(*arguments, status=2).err
