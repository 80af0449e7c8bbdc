"""Scoring any solver, and comparing runs."""

import csv
import json
import runpy
import subprocess
import sys
import threading
import warnings
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import attrs
import numpy as np
import pytest
from catalogue import ROOT
from scipy import stats

import avrcore

SHADES = {"size": 8, "count": 400}


def nearest_shade(question):
    shades = question.panels.mean((1, 2, 3))
    return -abs(shades[3:] - shades[:3].mean())


def scored(solver, out="runs/a", **options):
    return avrcore.score(solver, "shades", out=out, **{"name": "mine", **SHADES, **options})


def test_a_solver_is_reported_like_a_run(terminal):
    results = scored(nearest_shade, workers=3)
    assert (results["accuracy"], results["scored"], results["failed"]) == ({"test": 1}, {"test": 40}, 0)
    assert scored(lambda _: [0] * 4, "runs/b", name="ties")["accuracy"] == {"test": 0.25}
    shown = terminal("report", "runs", "--by", "configuration", "--format", "markdown", "--out", "report").out
    assert "| mine | **100.0** | **100.0** | **100.0** |" in shown
    assert "no model" in terminal.refusal("eval", "runs/a")


@pytest.mark.parametrize(
    "reply", [2, np.int64(2), 2.0, " 2\n", "Choice 2.", [0, 0, 1, -np.inf], np.eye(4)[2:3], np.array([2])]
)
def test_forms_of_an_answer(toy, reply):
    answers = [int(item.answer) for item in avrcore.open_dataset("shades", "test", **SHADES)]
    assert scored(lambda _: reply)["accuracy"]["test"] == answers.count(2) / 40


@pytest.mark.parametrize(
    "reply",
    [
        None,
        True,
        -1,
        4,
        1.5,
        "2 or 3",
        [1, 2],
        [2],
        [np.nan] * 4,
        {"answer": 1},
        "²",
        pytest.param("9" * 5000, id="long"),
    ],
)
def test_an_unreadable_answer_is_wrong_and_is_not_asked_for_again(toy, reply):
    assert scored(lambda _: reply)["unreadable"] == 40
    assert scored(nearest_shade)["accuracy"]["test"] == 0


@pytest.mark.parametrize("workers", [1, 4])
def test_repeating_asks_only_what_has_no_answer(toy, workers):
    calls, answered = iter(range(999)), []

    def flaky(question):
        if (call := next(calls)) == 20:
            raise KeyboardInterrupt
        if call in (3, 30):
            raise ConnectionError("down")
        answered.append(question.panels.tobytes())
        return nearest_shade(question)

    with pytest.raises(KeyboardInterrupt):
        scored(flaky, workers=workers)
    with Path("runs/a/answers.jsonl").open("a") as file:
        file.write('{"key": ["te')
    partial = scored(flaky, workers=workers)
    assert (partial["failed"], partial["accuracy"]["test"]) == (1, 39 / 40)
    assert scored(flaky, workers=workers)["accuracy"]["test"] == 1
    assert len(answered) == len(set(answered)) == 40


def test_saved_answers_are_not_passed_off_as_new(toy, capsys):
    scored(lambda _: 0)
    assert "resuming" not in capsys.readouterr().err
    scored(lambda _: 1)
    assert "40 of 40 answers are saved" in capsys.readouterr().err


def test_an_async_solver_is_refused(toy):
    async def solver(_):
        return 0

    with pytest.raises(avrcore.UserError, match="async"):
        scored(solver)


def test_lost_answers_are_named_wherever_their_accuracy_is_shown(terminal):
    scored(nearest_shade, "runs/a/out")
    scored(lambda _: 1 / 0, "runs/b/out")
    avrcore.score(lambda _: 0, "bongard_logo", out="runs/c", name="sets", size=16, count=20, families=["bd"])
    assert "40 failed and 0 unreadable" in terminal("compare", "runs/a", "runs/b").out
    shown = terminal("report", "runs", "--by", "configuration", "--format", "markdown").out
    assert "runs/a/out" in shown and "runs/b/out) on shades: 40 failed" in shown
    assert "no configuration: sets on bongard" in shown and shown.count("trained on is unknown") == 2


def test_a_folder_takes_one_solver_on_one_set_of_problems(terminal, toy_recipe, toy_run):
    scored(nearest_shade)
    for options, words in [({"name": "other"}, "answers of 'mine'"), ({"seed": 1}, "other problems")]:
        with pytest.raises(avrcore.UserError, match=words):
            scored(nearest_shade, **options)
    with pytest.raises(avrcore.UserError, match="holds a model"):
        scored(nearest_shade, toy_run)
    assert "solver's answers" in terminal.refusal("run", toy_recipe, "--out", "runs/a")


def test_nothing_gives_a_bongard_querys_side_away(toy):
    settings = {"size": 16, "count": 200, "families": ["bd"]}
    sides = {
        query.numpy().tobytes(): side
        for item in avrcore.open_dataset("bongard_logo", "test", **settings)
        for side, query in enumerate(item.panels[12:])
    }
    asked = []
    avrcore.score(lambda question: asked.append(question) or 0, "bongard_logo", **settings)
    assert {(question.panels.shape[0], question.panels.base) for question in asked} == {(13, None)}
    assert set(attrs.asdict(asked[0])) == {"panels", "format"} and asked[0].sheet().width > 500
    order = [sides[question.panels[12].tobytes()] for question in asked]
    assert len(order) == len(sides) and 0.25 < np.mean(np.diff(order) != 0) < 0.75


def test_compare_pairs_problems_whatever_their_size(terminal, toy_files):
    def first_or_right(question):
        return 0 if question.panels[0].mean() < 100 else nearest_shade(question)

    scored(nearest_shade)
    wrong = round(40 * (1 - scored(first_or_right, "runs/b")["accuracy"]["test"]))
    found = json.loads(terminal("compare", "runs/a", "runs/b", "--json").out)
    assert (found["difference"], found["p"]) == pytest.approx((wrong / 40, 2 * 0.5**wrong))
    expected = stats.ttest_1samp([1] * wrong + [0] * (40 - wrong), 0).confidence_interval()
    assert found["interval"] == pytest.approx(list(expected))
    # Agreeing on 40 problems leaves room for a share of 1 − 0.025^(1/40) that differ.
    assert "+0.0 points; 95% interval -8.8 to +8.8, p = 1" in terminal("compare", "runs/a", "runs/a").out
    scored(nearest_shade, "runs/other", seed=1)
    assert "different test problems" in terminal.refusal("compare", "runs/a", "runs/other")
    assert "3 experiments" in terminal.refusal("compare", "runs", "runs/a")
    for size in (8, 16):
        scored(nearest_shade, f"size{size}", root=toy_files, size=size)
    assert json.loads(terminal("compare", "size8", "size16", "--json").out)["problems"] == 2


@pytest.mark.filterwarnings("ignore:Precision loss")
def test_compare_counts_the_spread_of_seeds(terminal, toy_recipe):
    rates = {"a": 0.03, "b": 1e-9}
    a, b = (
        [
            avrcore.run(
                toy_recipe,
                {"data.count": 200, "optimizer.lr": lr, "train.seed": seed, "reasoner.width": 1},
                f"{side}/{seed}",
            )
            for seed in range(3)
        ]
        for side, lr in rates.items()
    )
    a, b = ([results["accuracy"]["test"] for results in side] for side in (a, b))
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        found = json.loads(terminal("compare", "a", "b", "--json").out)
    assert found["difference"] == pytest.approx(np.mean(a) - np.mean(b))
    assert found["over_seeds"]["p"] == pytest.approx(stats.ttest_ind(a, b, equal_var=False).pvalue)
    assert found["p"] == max(found["over_seeds"]["p"], found["by_problem"]["p"])


def test_predictions_have_a_line_for_each_question(terminal, toy_run, toy_files):
    (toy_files / "test_000.npz").rename(toy_files / "test=1,2.npz")
    results = json.loads(terminal("eval", toy_run, "--json", "--predictions", "out/p.csv").out)
    rows = [
        row for row in csv.DictReader(Path("out/p.csv").read_text().splitlines()) if row["split"] == "test"
    ]
    with np.load(toy_run / "scores.npz") as stored:
        assert [row["name"] for row in rows] == stored["test/names"].tolist()
        scores = [[float(row[f"score_{option}"]) for option in range(4)] for row in rows]
        np.testing.assert_allclose(scores, stored["test/scores"][:, 0], rtol=1e-6)
    assert np.mean([row["answer"] == row["choice"] for row in rows]) == results["accuracy"]["test"]
    assert {row["configuration"] for row in rows} == {"even", "odd"}
    assert "End the name with .csv" in terminal.refusal(
        "eval", toy_run, "--predictions", toy_run / "run.json"
    )


def test_the_example_asks_a_server_through_its_client(toy, monkeypatch, capsys):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            message = {
                "role": "assistant",
                "content": "Not 1. **Answer:** option 3" if requests[1:] else "Pass.",
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            "sys.argv", ["", "org/tiny", "--address", address, "--count", "35", "--workers", "1"]
        )
        runpy.run_path(str(ROOT / "examples/openai_solver.py"), run_name="__main__")
        server.shutdown()
    assert requests[0]["messages"][0]["content"][0]["image_url"]["url"].startswith("data:image/png")
    records = [json.loads(line) for line in Path("runs/tiny_iraven/answers.jsonl").read_text().splitlines()]
    assert records[0]["unreadable"] == "'Pass.'" and {np.argmax(one["scores"]) for one in records[1:]} == {3}
    assert f"of {len(requests)} problems, with 1 unreadable" in capsys.readouterr().out


def test_comparing_imports_no_torch(tmp_path):
    avrcore.score(lambda question: 0, "iraven", count=35, size=16, out=tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "avrcore", "compare", tmp_path, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "A minus B: +0.0" in done.stdout and " torch\n" not in done.stderr
