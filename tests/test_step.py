"""The ways of taking a step and of feeding it, on the CPU, against the plain way."""

import gc
import weakref

import numpy as np
import pytest
import torch
from shrinking import change, shrink

import avrcore
from avrcore.assembly import assemble
from avrcore.data.feed import Feed
from avrcore.data.store import Store
from avrcore.recipe import resolve_recipe
from avrcore.train.memory import Plan
from avrcore.train.scoring import Scorer
from avrcore.train.step import Step

CPU = torch.device("cpu")
INDICES = torch.arange(4)


def start(overrides, name="recipes/predrnet_iraven.toml"):
    """A step of a shrunken recipe, and a function that takes the steps of the given numbers."""
    recipe = change(shrink(resolve_recipe(name).recipe), overrides)
    pack = Store(recipe.data).pack("train")
    step = Step(recipe, assemble(recipe), pack, CPU, 10)

    def take(*numbers):
        for number in numbers:
            step(number, torch.from_numpy(pack.panels(INDICES)), INDICES)
        return step

    return step, take


def without_statistics(step):
    """Makes each problem's loss independent of its batch and of chance."""
    step.loss.eval()
    step.augment.names = step.augment.steps = []


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("predrnet_iraven", "bf16"),
        ("baselines/ncd_iraven", "fp32"),
        ("baselines/protonet_bongard_logo", "fp32"),
    ],
)
def test_recomputing_changes_no_weight_and_no_statistic(name, precision):
    states, passes = [], []
    for recompute in (False, True):
        settings = {"train.recompute": recompute, "train.precision": precision}
        step, take = start(settings, f"recipes/{name}.toml")
        calls = []
        for layer in step.loss.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.register_forward_pre_hook(lambda *_, calls=calls: calls.append(1))
        states.append(take(0, 1).state())
        passes.append(len(calls))
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert passes[1] > 1.5 * passes[0]


@pytest.mark.parametrize("pieces", [2, 3, 9])
def test_pieces_add_up_to_the_whole_batchs_gradient(pieces):
    found = []
    for count in (1, pieces):
        step, take = start({"train.pieces": count, "optimizer.name": "sgd"})
        without_statistics(step)
        found.append((take(0).optimizer.state(), step.take_totals()))
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)


def test_pieces_keep_episodes_whole():
    gradients = []
    for pieces in (1, 2):
        settings = {
            "train.pieces": pieces,
            "train.batch_size": 2,
            "objective.ways": 1,
            "optimizer.name": "sgd",
        }
        step, take = start(settings, "recipes/paper/analogy/ways/sampling_2.toml")
        gradients.append((take(0).optimizer.state(), step.take_totals()))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


def test_recomputing_is_tried_before_any_piece():
    assert Plan(False, 1).and_leaner(6) == [(False, 1), (True, 1), (True, 2), (True, 4), (True, 6)]


def test_fp16_gives_the_gradient_of_fp32():
    momenta = []
    for precision in ("fp32", "fp16"):
        step, take = start({"train.precision": precision, "optimizer.name": "sgd"})
        without_statistics(step)
        step.scaler = torch.amp.GradScaler("cpu", 256.0, enabled=step.scaler.is_enabled())
        momenta.append(torch.cat([value.flatten() for value in take(0).optimizer.state().values()]))
    assert 0 < (momenta[1] - momenta[0]).norm() < 0.05 * momenta[0].norm()


def test_fp16_skips_an_overflow_in_every_part_and_resumes_with_its_scale():
    settings = {"train.precision": "fp16", "optimizer.name": "muon", "optimizer.clip": 1.0}
    step, take = start(settings)
    step.scaler = torch.amp.GradScaler("cpu", 64.0)
    before = [weight.detach().clone() for weight in step.loss.parameters()]
    with next(step.loss.parameters()).register_hook(lambda gradient: gradient * torch.inf):
        take(0)
    assert all(map(torch.equal, before, step.loss.parameters(), strict=True))
    assert step.scaler.get_scale() == 32
    resumed, take_resumed = start(settings)
    resumed.restore(step.state())
    torch.testing.assert_close(take(1).state(), take_resumed(1).state(), rtol=0, atol=0)
    assert not all(map(torch.equal, before, step.loss.parameters(), strict=True))


def test_compiling_traces_the_step_once_and_keeps_its_losses(monkeypatch):
    graphs, compile = [], torch.compile

    def backend(graph, inputs):
        """All but the writing of kernels, which takes minutes."""
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(torch, "compile", lambda *a, **k: compile(*a, backend=backend, **k))
    small = {"encoder.widths": [4], "encoder.depth": 1, "reasoner.blocks": 1}
    # The compiler may draw other masks.
    small |= dict.fromkeys(("encoder.dropout", "reasoner.dropout", "reasoner.classifier_dropout"), 0.0)
    plain, compiled = (start(small | {"train.compile": on})[1](0, 1, 2).take_totals() for on in (False, True))
    assert compiled == pytest.approx(plain, rel=1e-4) and len(graphs) == 1


def test_every_residence_trains_the_same_weights(toy_recipe):
    weights = []
    for residence in ("auto", "device", "disk"):
        avrcore.run(toy_recipe, {"train.residence": residence}, out=residence)
        weights.append(avrcore.load(residence).state_dict())
    torch.testing.assert_close(weights[1:], weights[:1] * 2, rtol=0, atol=0)


@pytest.mark.parametrize("residence", ["device", "disk"])
def test_a_feed_serves_a_selection_in_any_order(toy_recipe, residence, monkeypatch):
    monkeypatch.setattr("avrcore.data.feed.UPLOAD_BYTES", 1000)
    pack = Store(resolve_recipe(toy_recipe).recipe.data).pack("train").select(np.array([9, 3, 3, 20, 7]))
    batches = [np.array([4, 0]), np.array([2, 1, 3])]
    for batch, (panels, indices) in zip(batches, Feed(pack, CPU, residence).batches(batches), strict=True):
        assert np.array_equal(indices, batch) and np.array_equal(panels, pack.panels(batch))


def test_a_step_and_a_scorer_are_freed_without_the_garbage_collector(toy_recipe):
    recipe = resolve_recipe(toy_recipe).recipe
    parts, pack = assemble(recipe), Store(recipe.data).pack("train")
    Step(recipe, parts, pack, CPU, 1)  # torch's lazy imports keep the frames that caused them
    gc.disable()
    try:
        step, scorer = Step(recipe, parts, pack, CPU, 1), Scorer(parts.model, CPU)
        step(0, torch.from_numpy(pack.panels(INDICES)), INDICES)
        scorer(Feed(pack, CPU))
        references = [weakref.ref(step), weakref.ref(scorer)]
        del step, scorer
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize(("partial", "sizes"), [(False, [6, 6]), (True, [6, 6, 4])])
def test_a_partial_batch_gives_every_problem_a_turn(toy_recipe, toy_files, monkeypatch, partial, sizes):
    seen, step = [], Step.__call__
    monkeypatch.setattr(Step, "__call__", lambda *given: (seen.append(given[3].tolist()), step(*given)))
    settings = {"data.root": toy_files, "train.epochs": 1, "train.batch_size": 6}
    avrcore.run(toy_recipe, settings | {"train.partial_batch": partial}, "run")
    assert list(map(len, seen)) == sizes
    assert len({index for batch in seen for index in batch}) == sum(sizes)
