"""Reading recipes: layers, mistakes, and files as people save them."""

import tomllib
from pathlib import Path

import pytest

import avrcore
from avrcore.recipe import parse_overrides, resolve_recipe

PUBLISHED = '[published]\nsource = "A paper"\naccuracy.test = 0.987\n'


def extend(text, name="child.toml", parent="toy.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(f'extends = "{parent}"\n{text}')
    return name


def test_each_layer_wins_over_the_one_before(toy_recipe):
    extend("train.epochs = 7\ntrain.seed = 1\n[on_cpu]\ntrain.epochs = 3\ndata.count = 30")
    name = extend("train.seed = 2", "deep/leaf.toml", "../child.toml")
    recipe, scaled_down, _ = resolve_recipe(name)
    assert (recipe.train.epochs, recipe.train.seed, recipe.train.batch_size, scaled_down) == (7, 2, 16, [])
    recipe, scaled_down, _ = resolve_recipe(name, {"data.count": 40}, on_cpu=True)
    assert (recipe.train.epochs, recipe.data.config.count) == (3, 40)
    assert scaled_down == ["train.epochs = 3 (from 7)"]


def test_an_override_need_only_suit_the_variant_in_use(toy_recipe):
    name = extend('[on_cpu]\noptimizer.name = "muon"')
    recipe, scaled_down, _ = resolve_recipe(name, {"optimizer.momentum": 0.5}, on_cpu=True)
    assert (recipe.optimizer.config.momentum, recipe.optimizer.config.lr) == (0.5, 0.03)
    assert scaled_down == ["optimizer.name = muon (from adam)"]


def test_a_slip_in_the_unused_variant_shows(toy_recipe):
    with pytest.raises(avrcore.UserError, match=r"train\.epoch is not a setting"):
        resolve_recipe(extend("[on_cpu]\ntrain.epoch = 3"))


def test_overrides_are_toml_or_plain_text():
    given = ["a=1e-3", "b = [1, 2]", "c=attr.rels", "d=False", "e=none", "f=x=y", "data.root=2024"]
    assert list(parse_overrides(given).values()) == [0.001, [1, 2], "attr.rels", False, None, "x=y", "2024"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("data.whole = true\n" + PUBLISHED, True),
        (PUBLISHED, False),
        ("data.whole = true\ndata.look_alike = true\n" + PUBLISHED, False),
        ("data.whole = true\ndata.train_limit = 16\n" + PUBLISHED, False),
        ("data.whole = true\n" + PUBLISHED + "[on_cpu]\ntrain.epochs = 1", False),
    ],
)
def test_a_published_figure_is_shown_only_where_comparable(terminal, toy_recipe, text, shown):
    assert ("98.7%" in terminal("run", extend(text), "--out", "run").out) == shown
    assert ("98.7%" in terminal("eval", "run").out) == shown


@pytest.mark.parametrize(
    "change", [{"data.name": "iraven"}, {"objective.name": "bce"}, {"data.train_limit": 4}]
)
def test_another_experiment_loses_the_published_figure(toy_recipe, change):
    assert resolve_recipe(extend(PUBLISHED), {"train.seed": 1}).recipe.published.source == "A paper"
    assert resolve_recipe(extend(PUBLISHED), change).recipe.published is None


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("train.epoch=3", "Did you mean 'epochs'?"),
        ("encoder.name=glanse", "Did you mean 'glance'?"),
        ("train.epochs=2.5", "train.epochs must be a whole number"),
        ("train.epochs=true", "train.epochs must be a whole number"),
        ("train.epochs=-1", "train.epochs must be >= 0"),
        ("optimizer.lr=nan", "optimizer.lr must be finite"),
        ("train.augment=mirror", "must be a list"),
        ("train=3", "train must be a table"),
        ("epochs", "KEY=VALUE"),
        ("data.size=100000", "data.size must be <= 512"),
        ("data.count=1000000000000", "data.count must be <= 5000000"),
        ("data.root=absent", "absent does not exist"),
        ("data.count=2", "the 'val' split is empty"),
        ("train.init=absent", "not a run"),
        ('train.augment=["rotate"]', "may make answers of dataset 'shades' untrue"),
        ('train.unsafe_augment=["shuffle_supports"]', "augmentation 'shuffle_supports' does not fit dataset"),
        ("objective.name=error_contrast", "objective 'error_contrast' does not fit reasoner 'compare'"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(terminal, toy_recipe, setting, words):
    assert words in terminal.refusal("run", toy_recipe, "--out", "run", settings=[setting])
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'extends = "bad.toml"', "extends itself"),
        (b'extends = "gone.toml"', "gone.toml: no such recipe"),
        (b"[data\n", "line 1"),
        ("[data]".encode("utf-16"), "Save it as UTF-8"),
        (b"", "data is missing"),
        (b"a = " + b"[" * 100_000, "not valid TOML"),
        (b"#" * 2**21, "over the limit"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(terminal, content, words):
    Path("bad.toml").write_bytes(content)
    message = terminal.refusal("check", "bad.toml")
    assert words in message and "bad.toml" in message


def test_a_recipe_as_people_save_it(terminal, toy, toy_files, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    root = toy_files.rename(tmp_path / "mes données")
    text = toy.RECIPE.replace("count = 60", 'root = "~/mes données"').replace("0.03", "1e-3\nclip = 1")
    Path("ma recette é.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    terminal("run", "~/ma recette é.toml", "--out", "~/résultats [1]")
    saved = tomllib.loads((tmp_path / "résultats [1]" / "recipe.toml").read_text("utf-8"))
    assert (saved["data"]["root"], saved["optimizer"]["lr"], saved["optimizer"]["clip"]) == (
        str(root),
        1e-3,
        1,
    )


def test_another_model_loses_the_published_figure():
    recipe = "recipes/paper/predrnet_iraven.toml"
    assert resolve_recipe(recipe, {"reasoner.blocks": 1}).recipe.published is None
    assert resolve_recipe(recipe, {"optimizer.lr": 0.1}).recipe.published.accuracy["test"] == 0.972


def test_a_warm_start_loses_the_published_figure(toy_recipe, toy_run):
    recipe = extend("data.whole = true\n" + PUBLISHED)
    results = avrcore.run(recipe, {"train.init": toy_run}, "warm")
    assert (results["published"], results["departures"]) == (None, ["started from another run's weights"])


@pytest.mark.parametrize("place", ["copy.toml", "run/recipe.toml"])
def test_a_scaled_down_runs_recipe_keeps_its_label(toy_recipe, place):
    avrcore.run(extend("data.whole = true\n" + PUBLISHED + "[on_cpu]\ntrain.epochs = 1"), out="run")
    text = Path("run/recipe.toml").read_text()
    # In its own folder it needs no label of its own, as format 1 allows.
    Path(place).write_text(text if place == "copy.toml" else text[text.index("[data]") :])
    again = avrcore.run(place, out="again")
    assert (again["scaled_down"], again["published"]) == (True, None)


@pytest.mark.parametrize("on_cpu", [False, True])
def test_a_newly_named_network_starts_from_its_own_defaults(on_cpu):
    overrides = {"reasoner.name": "wren", "encoder.name": "relbase"}
    recipe = resolve_recipe("recipes/predrnet_iraven.toml", overrides, on_cpu=on_cpu).recipe
    assert recipe.reasoner.config == recipe.reasoner.type.Config()
    assert recipe.encoder.config == recipe.encoder.type.Config()


def test_a_new_dataset_keeps_the_size_but_not_the_regime():
    overrides = {"data.name": "vad"}
    data = resolve_recipe(
        {"extends": "recipes/paper/predrnet_pgm_interpolation.toml", "data": {"size": 40}}, overrides
    ).recipe.data.config
    assert (data.size, data.regime) == (40, None)
