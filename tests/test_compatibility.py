"""Every format × reasoner × objective trains a step, or is refused by name before any data is read."""

import math

import compatibility
import pytest
import torch
from catalogue import own_names

from avrcore.data.store import Store
from avrcore.train.step import Step

DATASETS = [datasets[0] for datasets in compatibility.datasets_by_format().values()]


def train_a_step(recipe, parts):
    pack = Store(recipe.data).pack("train")
    # An objective that adapts wants a whole episode: its supports, and as many problems again.
    indices = torch.arange(max(2, 2 * parts.objective.adaptation_size))
    panels = torch.from_numpy(pack.panels(indices))
    before = [weight.detach().clone() for weight in parts.model.parameters()]
    step = Step(recipe, parts, pack, torch.device("cpu"), steps=2)
    step(0, panels, indices)
    assert math.isfinite(step.take_totals()["loss"]), recipe.objective
    assert not all(map(torch.equal, before, parts.model.parameters(), strict=True)), recipe.objective
    with torch.no_grad():
        scores = parts.model.eval()(panels[:1])
    assert scores.shape == (1, parts.model.format.questions, parts.model.format.options)
    assert scores.isfinite().all(), recipe.objective


@pytest.mark.parametrize("reasoner", own_names("reasoner"))
@pytest.mark.parametrize("dataset", DATASETS)
def test_each_objective_trains_or_is_refused_by_name(dataset, reasoner, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Store, "__init__", lambda *_: pytest.fail("data was opened"))
        cells = list(compatibility.row(dataset, reasoner))
    for recipe, parts, refusal in cells:
        if refusal is None:
            train_a_step(recipe, parts)
            continue
        named = [
            str(getattr(recipe, key)) for key in ("data", "encoder", "reasoner", "objective", "inference")
        ]
        culprit, _, rest = str(refusal).partition(" does not fit ")
        assert culprit in named
        assert any(name in rest for name in named if name != culprit)


def test_every_reasoner_and_objective_fits_something():
    fits = {
        (reasoner, objective)
        for dataset in DATASETS
        for reasoner in own_names("reasoner")
        for objective, refusal in zip(
            own_names("objective"), compatibility.verdicts(dataset, reasoner), strict=True
        )
        if refusal is None
    }
    assert sorted({reasoner for reasoner, _ in fits}) == own_names("reasoner")
    assert sorted({objective for _, objective in fits}) == own_names("objective")
