"""Folders of pictures, as people name them, through ``solve`` and as a dataset."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import avrcore
from avrcore import Matrix, TwoSets, UserError

LETTERED = [*"ABC", *"1234"]
SIDES = {
    "left and right": [
        f"{side}/{name}" for side in ("Left", "Right") for name in ("a1", "a2", "a10", *"bcd")
    ],
    "1 and 0": [f"{side}/{number}" for side in (1, 0) for number in range(6)],
    "from 0": list(map(str, range(12))),
    "from 1": [f"img_{number}" for number in range(1, 13)],
}


def save(folder, names, shades):
    """Each picture is of one shade, by which it is known again."""
    for name, shade in zip(names, shades, strict=True):
        (path := Path(folder, f"{name}.png")).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (20, 12), int(shade)).save(path)


def read(split="test", **settings):
    return avrcore.open_dataset("pictures", split, **{"root": "mine", "size": 8, **settings})


def shades(item):
    return item.panels[:, 0, 0, 0].tolist()


@pytest.fixture
def matrices(toy):
    """Toy problems named 001 to 012. Their answers, from 1, are returned."""
    problems = [toy.Shades(toy.Shades.Config(size=8)).make(("train", number)) for number in range(50, 62)]
    for number, problem in enumerate(problems, 1):
        save(f"mine/{number:03}", LETTERED, problem.panels[:, 0, 0, 0])
    return [problem.answer[0] + 1 for problem in problems]


@pytest.mark.parametrize(
    ("names", "settings", "format", "answer"),
    [
        ([*"ABCDEFGH", *range(1, 13)], {}, Matrix(3, 3, 12), "10"),
        ([*"abcde", *range(12)], {"rows": 2}, Matrix(2, 3, 12), "9.PNG"),
        (
            [*(f"context_{i}" for i in range(15)), *(f"choice_{i}" for i in range(11))],
            {},
            Matrix(4, 4, 11),
            "9",
        ),
        (
            [*(f"Context {i}" for i in (1, 2, 3)), *(f"option{i:02}" for i in range(1, 11))],
            {},
            Matrix(2, 2, 10),
            "option10",
        ),
    ],
)
def test_a_matrix_of_any_size_under_any_usual_names(toy, names, settings, format, answer):
    save("mine/set/one", [*names, "whole sheet"], range(len(names) + 1))
    Path("mine/answers.csv").write_text(f"problem,answer\none,{answer}")
    for root in ("mine", shutil.make_archive("packed", "zip", "mine")):
        (item,) = data = read(root=root, **settings)
        assert (data.format, shades(item), item.answer.tolist()) == (format, list(range(len(names))), [9])


@pytest.mark.parametrize("names", SIDES.values(), ids=SIDES)
def test_without_a_query_each_picture_is_left_out_in_turn(toy, names):
    save("mine/p1", [*names, "p1"], range(13))
    items = list(read())
    assert [shades(item)[12:] for item in items] == [[turn, 6 + turn] for turn in range(6)]
    for item in items:
        left, right, queries = (set(shades(item)[start : start + 6]) for start in (0, 6, 12))
        assert (left | queries, right | queries) == ({*range(6)} | queries, {*range(6, 12)} | queries)
        assert len(left) == len(right) == 5 and item.answer.tolist() == [0, 1]
    assert avrcore.score(lambda _: 0, "pictures", root="mine", size=8)["scored"] == {"test": 1}


@pytest.mark.parametrize(
    ("more", "row", "answer"),
    [
        (["query"], "right", [1]),
        (["query"], "1", [0]),
        (["Query left"], "left", [0]),
        (["query/a", "query/b"], "right left", [1, 0]),
        (["0/6"], "", [1]),
        (["1/6", "0/6"], "", [0, 1]),
    ],
)
def test_queries_lie_beside_the_sides_or_last_in_them(toy, more, row, answer):
    save("mine/p1", SIDES["1 and 0"] + more, range(12 + len(more)))
    Path("mine/answers.csv").write_text(f"problem,answer\np1,{row}")
    (item,) = data = read()
    assert (data.format, shades(item)) == (TwoSets(6, len(more)), list(range(12 + len(more))))
    assert item.answer.tolist() == answer


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffProblem,Answer,Level\r\n001,2,easy\r\n002,3,hard\r\n",
        "My puzzles;;\n;;\nname;label;level;\n1;2,0;easy;\n\n2;3.0;hard;\n;;;",
        'sep=,\nfolder, solution, level\n"mine\\001", 2 ,easy\n./002/,"3",hard\n001,2,easy\n003,N/A',
        "level\tproblem\tanswer\reasy\t001\t2\rhard\t002\t3",
    ],
)
def test_the_csv_file_is_read_as_spreadsheets_save_it(matrices, text):
    Path("mine/Answers.CSV").write_bytes(text.encode())
    found = [(item.name, int(item.answer), item.tags) for item in read()]
    assert found[:3] == [("001", 1, {"level": "easy"}), ("002", 2, {"level": "hard"}), ("003", -1, {})]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("problem,answer\n001,0", "line 2: '0' is no answer to 001. Write one of 1, 2, 3, 4"),
        ("problem,answer\n099,1", "line 2: the problem '099' has no folder"),
        ("problem,answer\n001,1\n1,2", "line 3: '1' is also in"),
        ("problem,answer\n001,1,5", "more fields than there are headings"),
        ("name,id,answer\n001,002,1", "could each be the problem"),
        ("problem,split\n001,train", "002: it is in no split"),
        ("problem,split\n001,later", "'later' is not a split"),
        ("001,1", "no line has the headings"),
        ("problem,answer,niveau\n001,1,\udce9", "CSV UTF-8"),
    ],
)
def test_a_doubtful_csv_file_is_refused(matrices, text, words):
    Path("mine/answers.csv").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(UserError, match=words):
        read()


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["sheet"], "a whole sheet cannot be read"),
        ([f"context_{number}" for number in range(12)], "do not say which is which"),
        (range(16), "do not say which is which"),
        ([*"ABCDE", 1, 2], "set data.rows"),
        ([*"ABD", 1, 2], "no picture named C"),
        ([*"ABC", 1, "01", 2], "several pictures named 1"),
        ([*"ABC", 1, 2, *SIDES["left and right"]], "in 2 ways at once"),
        (SIDES["1 and 0"][1:], "have 5 and 6 pictures"),
    ],
)
def test_doubtful_names_are_refused(toy, names, words):
    save("mine/p1", names, range(len(names)))
    with pytest.raises(UserError, match=words):
        read()


def test_a_problem_without_a_query_takes_no_answer(toy):
    save("mine/p1", SIDES["from 0"], range(12))
    Path("mine/rules.csv").write_text("problem,solution\np1,round or pointed")
    with pytest.raises(UserError, match="no picture named query, so it takes no answer"):
        read()


def test_pictures_of_other_formats_do_not_vanish_unsaid(matrices, capsys):
    for path in list(Path("mine/001").iterdir()):
        path.rename(path.with_suffix(".gif"))
    assert len(read()) == 11
    assert "7 picture(s) are not PNG or JPEG" in capsys.readouterr().err


def test_predictions_neither_replace_the_answers_nor_pass_for_them(terminal, toy_run, matrices):
    Path("mine/answers.csv").write_text(text := "problem,answer\n001,2")
    settings = ["data.name=pictures", "data.root=mine"]
    refusal = terminal.refusal("eval", toy_run, "--predictions", "mine/answers.csv", settings=settings)
    assert "other than predictions" in refusal and Path("mine/answers.csv").read_text() == text
    for _ in range(2):
        terminal("eval", toy_run, "--predictions", "mine/p.csv", settings=settings)
    assert int(read()[0].answer) == 1
    Path("mine/answers.csv").unlink()
    assert int(read()[0].answer) == -1


def test_solve_takes_the_same_names(terminal, toy_recipe, toy_run, matrices):
    (solution,) = avrcore.solve(toy_run, ["mine/001"])
    assert solution["choices"] == ["1.png", "2.png", "3.png", "4.png"]
    assert f"001: {solution['answer'][0] + 1}.png" in terminal("solve", toy_run, "mine/001").out
    assert "a whole sheet" in terminal.refusal("solve", toy_run, "mine/001/A.png")

    for split, start in (("train", 0), ("val", 50), ("test", 100)):
        save(f"sets/{split}/p", SIDES["from 0"], range(start, start + 12))
    settings = {"data.name": "pictures", "data.root": "sets", "train.augment": ["shuffle_supports"]}
    avrcore.run(toy_recipe, settings, "bongard")
    save("one", [*SIDES["from 0"], "query"], range(13))
    turns, single = avrcore.solve("bongard", ["sets/test/p", "one"])
    assert turns["queries"][:4] == ["0.png", "6.png", "1.png", "7.png"] and len(turns["answer"]) == 12
    with np.load("bongard/scores.npz") as stored:
        np.testing.assert_allclose(turns["scores"], stored["test/scores"].reshape(12, 2), atol=1e-5)
    assert (single["queries"], len(single["answer"])) == (["query.png"], 1)


def test_it_trains_and_is_reported_under_its_own_name(terminal, toy_recipe, toy_run, matrices):
    settings = ["data.name=pictures", "data.root=mine"]
    terminal("eval", toy_run, "--predictions", "p.csv", settings=settings)
    assert [row["answer"] for row in csv.DictReader(Path("p.csv").read_text().splitlines())] == [""] * 12
    assert "train/, val/ and test/" in terminal.refusal("run", toy_recipe, settings=settings)
    lines = [f"{n},{answer},{'train' if n < 9 else 'test'},=x{n % 2}" for n, answer in enumerate(matrices, 1)]
    Path("mine/answers.csv").write_text("\n".join(["problem,answer,split,level", *lines]))
    terminal("run", toy_recipe, "--out", "runs/a", settings=settings)
    results = json.loads(Path("runs/a/results.json").read_text())
    assert (results["dataset"], results["counts"]) == ("pictures", {"train": 7, "val": 1, "test": 4})
    assert "=x1" in terminal("report", "runs", "--by", "level").out
    terminal("eval", "runs/a", "--predictions", "p.csv")
    assert ",'=x1" in Path("p.csv").read_text()
    Path("mine").rename("gone")
    assert avrcore.solve("runs/a", ["gone/001"])[0]["problem"] == "001"


def test_pictures_are_prepared_as_the_replaced_dataset_prepares_them(terminal):
    terminal(
        "data",
        "generate",
        "bongard_logo",
        "--out",
        "logo",
        settings=["data.count=10", 'data.families=["bd"]'],
    )
    tiny = {"data.count": 10, "train.epochs": 1, "encoder.widths": [4], "reasoner.width": 4, "data.seed": 1}
    avrcore.run("recipes/sspredrnet_bongard.toml", tiny, "run")
    folder = next(Path("logo").rglob("1")).parent
    avrcore.evaluate("run", {"data.name": "pictures", "data.root": folder}, predictions="p.csv")
    rows = csv.DictReader(Path("p.csv").read_text().splitlines())
    scores = [[float(row[f"score_{option}"]) for option in (0, 1)] for row in rows]
    np.testing.assert_allclose(scores, avrcore.solve("run", [folder])[0]["scores"], atol=1e-6)
