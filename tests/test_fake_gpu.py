"""The CUDA path, at full size, on a card that holds shapes and no numbers: see tools/fake_gpu.py."""

import gc
import weakref
from unittest import mock

import pytest
import torch
from fake_gpu import CUDA, GIB, HostFault, blank_pack, check_autocast, distinct_recipes, plugged_in, rehearse
from shrinking import change
from torch.nn import functional as F

from avrcore import UserError
from avrcore.assembly import assemble
from avrcore.data.feed import Feed
from avrcore.recipe import resolve_recipe
from avrcore.train.graphs import Replayed
from avrcore.train.scoring import Scorer
from avrcore.train.step import Step
from avrcore_lab.explain import probes

RECIPES = distinct_recipes()
PREDRNET = resolve_recipe("recipes/paper/predrnet_iraven.toml").recipe
IN_PIECES = {
    "recipes/baselines/meta_baseline_bongard_logo.toml": 4,
    "recipes/baselines/protonet_bongard_logo.toml": 4,
    "recipes/baselines/sslvmb_pgm_neutral.toml": 2,
    "recipes/paper/analogy/ways/analogy_6.toml": 2,
}
"""docs/gpu.md names these."""


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_trains_and_scores_on_a_15_gib_card_without_the_host(name):
    assert rehearse(RECIPES[name]).plan.pieces == IN_PIECES.get(name, 1)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_passes_cudas_autocast(name):
    check_autocast(RECIPES[name])


@pytest.fixture
def plant(toy, toy_recipe, monkeypatch):
    """Gives the toy recipe, with a fault in its encoder."""

    def plant(fault):
        forward = toy.Glance.forward
        monkeypatch.setattr(toy.Glance, "forward", lambda self, x: (fault(self, *forward(self, x)),))
        return resolve_recipe(toy_recipe).recipe

    return plant


def reading_in_backward(_, maps):
    if maps.requires_grad:
        maps.register_hook(lambda gradient: gradient / gradient.max().item())
    return maps


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda _, maps: maps + torch.arange(4)[:, None, None], "a tensor on the host"),
        (lambda _, maps: maps[:, torch.arange(4)], "a tensor on the host"),
        (lambda _, maps: maps * torch.ones(1).to(maps.device), "a tensor on the host"),
        (lambda _, maps: maps * torch.tensor([1.0], device=maps.device), "copies a tensor from the host"),
        (lambda _, maps: maps / maps.max().item(), "reads the device's values"),
        (lambda _, maps: maps / maps.nonzero().sum(), "reads the device's values"),
        (lambda _, maps: maps / maps[maps > 0].sum(), "reads the device's values"),
        (lambda _, maps: maps / maps.cpu().max(), "reads the device's values"),
        (lambda self, maps: maps if self.training or maps.any() else -maps, "reads the device's values"),
        (lambda _, maps: F.adaptive_avg_pool1d(maps.new_zeros(1, 802_816), 8192), "pooling overflows"),
        (reading_in_backward, "reads the device's values"),
    ],
)
def test_a_planted_use_of_the_host_is_found(plant, fault, words):
    with pytest.raises(HostFault, match=words):
        rehearse(plant(fault))


def test_a_planted_autocast_fault_is_found(plant):
    recipe = plant(lambda _, maps: maps + F.binary_cross_entropy(maps.sigmoid(), torch.ones_like(maps)))
    with pytest.raises(RuntimeError, match="unsafe to autocast"):
        check_autocast(recipe)


def test_the_card_counts_each_live_storage_once():
    with plugged_in(10_000) as card:
        kept = torch.zeros(1000, device=CUDA)
        view = kept[::2].add_(1)
        assert (kept + 1).shape == (1000,)
        assert (card.used, card.peak) == (4000, 8000)
        with pytest.raises(torch.OutOfMemoryError):
            torch.cat([kept, kept])
        del kept, view
        assert card.used == 0


def test_a_smaller_card_gets_a_leaner_step_and_smaller_batches_to_score(capsys):
    roomy, tight, tiny = (rehearse(PREDRNET, size * GIB) for size in (14, 6, 1))
    assert (roomy.plan, tight.plan, tiny.plan) == ((False, 1), (True, 1), (True, 8))
    assert roomy.scoring_batch == tight.scoring_batch == 256 > tiny.scoring_batch
    said = capsys.readouterr().err
    assert said.count("train.recompute is on") == 2 and said.count("train.pieces is 8") == 1


@pytest.mark.parametrize(
    ("settings", "capacity", "words"),
    [({}, GIB // 30, "the model's widths"), ({"eval.batch_size": 256}, GIB, "eval.batch_size")],
)
def test_what_cannot_fit_is_refused_with_the_setting_to_lower(settings, capacity, words):
    with pytest.raises(UserError, match=f"Out of memory. Lower {words}"):
        rehearse(change(PREDRNET, settings), capacity)


@pytest.mark.parametrize(("batch_size", "resident"), [(32, True), (128, False)])
def test_the_data_gets_the_memory_that_the_step_leaves(batch_size, resident, monkeypatch):
    monkeypatch.setattr(Feed, "_read", lambda _, rows, out: out)
    recipe = change(PREDRNET, {"train.batch_size": batch_size})
    parts = assemble(recipe)
    pack = blank_pack(recipe, parts, 42_000)  # I-RAVEN's 4 GiB
    with plugged_in():
        Step(recipe, parts, pack, CUDA, 1)
        assert (Feed(pack, CUDA).records is not None) == resident


def test_explain_pools_long_activations_where_nothing_overflows(monkeypatch):
    model = assemble(resolve_recipe("recipes/baselines/ncd_iraven.toml").recipe).model
    monkeypatch.setattr(torch.Tensor, "__int__", lambda _: 0)  # the chosen option
    with plugged_in():
        panels = torch.zeros(1, 16, 1, 256, 256, dtype=torch.uint8, device=CUDA)
        vectors = probes.activations(model.to(CUDA).eval(), panels)
    assert len(vectors["backbone"]) == probes.MAX_WIDTH


def test_a_graph_is_freed_with_its_owner(toy_recipe, monkeypatch):
    for name in ("Stream", "CUDAGraph"):
        monkeypatch.setattr(torch.cuda, name, mock.Mock)
    scorer = Scorer(assemble(resolve_recipe(toy_recipe).recipe).model, CUDA, graphs=True)
    scorer._replayed = Replayed(scorer._score)
    recording = weakref.ref(scorer._replayed)
    gc.disable()
    try:
        del scorer
        assert recording() is None
    finally:
        gc.enable()
