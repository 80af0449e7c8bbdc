"""An encoder's fixed first stage, cached in place of the pixels."""

import sys

import numpy as np
import pytest
import torch
from torch import nn

import avrcore
from avrcore import StagedEncoder
from avrcore.data import moves_whole_panels
from avrcore.data.pack import PIXELS
from avrcore.registering import load_plugin
from avrcore.registry import Offer, registry
from avrcore.runs import Run, open_held_out, scored_problems


class Halves(StagedEncoder):
    """Measures the mean grey of each half of a panel."""

    measured_shape = (2,)
    reflections = ("mirror",)
    refusing = False

    def __init__(self, config, channels, size):
        super().__init__(config, channels, size)
        self.stage, self.layer = nn.Linear(2, 2), nn.Linear(2, 4)
        self.shapes = ((4, 1, 1),)

    def measure(self, pixels):
        assert not self.refusing or len(pixels) == 2, "it measured more than the test card"
        return torch.stack([half.float().mean((1, 2, 3)) / 64 for half in pixels.chunk(2, -1)], 1)

    def reflect(self, measures, name):
        return measures.flip(1)

    def read(self, measures):
        return (self.layer(measures)[..., None, None],)


class Weighted(Halves):
    first_stage_weights = "stage"

    def measure(self, pixels):
        return self.stage(super().measure(pixels))


@pytest.fixture
def train(toy_recipe, tmp_path):
    registry().components |= {
        f"encoder.{each.__name__}": [Offer("test", each)] for each in (Halves, Weighted)
    }

    def train(name, encoder="Halves", **settings):
        avrcore.run(toy_recipe, {"encoder.name": encoder, **settings}, tmp_path / name)
        return Run(tmp_path / name)

    return train


def scores(run):
    return run.test_scores()["test"]["scores"]


def measured(tmp_path):
    return sorted(path.parent.name for path in tmp_path.glob("cache/*/*+*/index.npz"))


def test_cached_measurements_give_the_run_that_pixels_give(train, tmp_path, monkeypatch):
    settings = {"train": {"augment": ["mirror"]}, "eval": {"augment": ["mirror"], "views": 2}}
    cached = train("cached", **settings)
    assert len(measured(tmp_path)) == 3
    monkeypatch.setattr("avrcore.experiment.measuring", lambda *_: None)
    plain = train("plain", **settings)
    np.testing.assert_allclose(scores(cached), scores(plain), atol=1e-5)
    assert cached.info["data"] == plain.info["data"]


def test_a_panel_is_measured_once_and_the_loaded_model_takes_pixels(train, monkeypatch):
    run = train("first")
    panels = avrcore.open_dataset(run.folder, "test")[3].panels[None]
    np.testing.assert_allclose(avrcore.load(run.folder)(panels).detach()[0], scores(run)[3], atol=1e-5)
    monkeypatch.setattr(Halves, "refusing", True)
    assert train("second").results["accuracy"] == run.results["accuracy"]
    assert avrcore.evaluate(run.folder)["accuracy"]["test"] == run.results["accuracy"]["test"]


EDITED = """
import avrcore, torch
from test_measuring import Halves

@avrcore.register("encoder.mine")
class Mine(Halves):
    def pool(self, half):
        return half.float().{pool}((1, 2, 3))

    def measure(self, pixels):
        return torch.stack([self.pool(half) / {scale} for half in pixels.chunk(2, -1)], 1)
"""


@pytest.mark.parametrize("edit", [{"pool": "amin"}, {"scale": 64.001}])
def test_an_edited_stage_measures_again(train, tmp_path, monkeypatch, edit):
    monkeypatch.setitem(sys.modules, "test_measuring", sys.modules[__name__])
    for name, changes in (("before", {}), ("same", {}), ("after", edit)):
        (file := tmp_path / f"{name}.py").write_text(EDITED.format(**{"pool": "mean", "scale": 64} | changes))
        load_plugin(file)
        run = train(name, "mine")
        assert len(measured(tmp_path)) == (6 if changes else 3)
    panels = avrcore.open_dataset(run.folder, "test")[3].panels[None]
    np.testing.assert_allclose(avrcore.load(run.folder)(panels).detach()[0], scores(run)[3], atol=1e-5)


def test_problems_can_still_be_drawn(train):
    run = train("run")
    pack, _ = scored_problems(run)[1]["test"]
    assert pack.checksum
    np.testing.assert_equal(pack.panels([4, 1]), open_held_out(run)[2].packs["test"].panels([4, 1]))


def test_damaged_measurements_are_made_again(train, tmp_path):
    run = train("run")
    [file] = tmp_path.glob(f"cache/*/test*+*/{PIXELS}")
    sound = file.read_bytes()
    file.write_bytes(bytes(len(sound)))
    assert avrcore.evaluate(run.folder)["accuracy"]["test"] == run.results["accuracy"]["test"]
    assert file.read_bytes() == sound


def test_an_augmentation_that_needs_pixels_gets_them(train, tmp_path, capsys):
    train("run", train={"augment": ["flip"]})
    assert not measured(tmp_path)
    assert "the augmentation 'flip' changes the pixels" in capsys.readouterr().err


def test_a_plugins_augmentation_may_move_measurements(train, tmp_path):
    turn = moves_whole_panels(lambda panels, draws, format: panels.roll(1, 1))
    registry().components["augmentation.turn"] = [Offer("test", turn)]
    train("run", train={"unsafe_augment": ["turn"]})
    assert len(measured(tmp_path)) == 3


def test_a_stage_with_weights_is_cached_only_while_frozen_and_apart_for_other_weights(train, tmp_path):
    train("learning", "Weighted")
    assert not measured(tmp_path)
    frozen = [
        train(f"{seed}", "Weighted", train={"freeze": ["encoder.stage"], "seed": seed}) for seed in (1, 2)
    ]
    assert len(measured(tmp_path)) == 6
    for run in frozen:
        panels = avrcore.open_dataset(run.folder, "test")[0].panels[None]
        np.testing.assert_allclose(avrcore.load(run.folder)(panels).detach()[0], scores(run)[0], atol=1e-5)


def test_a_longer_run_goes_on_with_the_frozen_stage_that_it_began_with(train):
    settings = {"encoder": "Weighted", "train.freeze": ["encoder.stage"]}
    train("longer", **settings)
    longer, whole = (train(name, **settings, **{"train.epochs": 3}) for name in ("longer", "whole"))
    np.testing.assert_equal(scores(longer), scores(whole))


def test_with_no_epochs_the_first_weights_are_scored_and_no_training_split_is_needed(
    train, toy_files, terminal
):
    parent = train("parent")
    for path in toy_files.glob("[tv][ra]*"):
        path.unlink()
    settings = {"data": {"root": toy_files, "count": None}, "train": {"epochs": 0, "init": parent.folder}}
    run = train("untrained", **settings)
    torch.testing.assert_close(
        avrcore.load(run.folder).state_dict(), avrcore.load(parent.folder).state_dict()
    )
    assert list(run.results["accuracy"]) == ["test"] and run.results["counts"]["train"] == 0
    (run.folder / "best.safetensors").write_bytes(b"damaged")
    np.testing.assert_equal(scores(train("untrained", **settings)), scores(run))
    terminal("report", run.folder, "--out", "report")
