"""Each loss and inference rule against its definition, written out one example at a time."""

import math
from collections import Counter

import pytest
import torch

from avrcore import Matrix
from avrcore_baselines.prd import draw_rows


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def truth(logit, label):
    probability = 1 / (1 + math.exp(-float(logit)))
    return probability if label else 1 - probability


def bce(logit, label):
    return -math.log(truth(logit, label))


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def total(objective, model, batch):
    torch.manual_seed(1)
    loss = sum(objective(model, batch).values()).item()
    torch.manual_seed(1)  # so that the caller can repeat its draws
    return pytest.approx(loss, rel=1e-5)


def completions(model, batch):
    return model.reason(model.encode(batch.panels), model.table("completions"))


def score(model, panels):
    """The reasoner's logit for one sequence of pictures."""
    return model.reason(model.encode(panels[None]), torch.arange(len(panels)).view(1, 1, 1, -1))("scores")


def test_rule_loss(small):
    model, objective, batch = small("wren_aux_raven")
    reasoning, losses = completions(model, batch), []
    for problem in range(2):
        scores, rules = (
            reasoning("scores")[problem].flatten(),
            sum(reasoning("rule_logits")[problem, 0, :, 0]),
        )
        answer = -math.log(scores[batch.answers[problem, 0]].exp() / scores.exp().sum())
        losses.append(answer + 10 * mean(map(bce, rules, batch.rules[problem], strict=True)))
    assert mean(losses) == total(objective, model, batch)


@pytest.mark.parametrize("progress", [0.49, 0.5])
def test_scale_loss(small, progress):
    model, objective, batch = small("mrnet_raven")
    reasoning, losses = completions(model, batch), []
    for problem in range(2):
        for option in range(8):
            label, scales = (
                batch.answers[problem, 0] == option,
                reasoning("scale_scores")[problem, 0, option, 0],
            )
            weights = [math.exp(truth(logit, label)) if progress >= 0.5 else 1 for logit in scales]
            weighted = sum(weight * bce(logit, label) for weight, logit in zip(weights, scales, strict=True))
            losses.append(bce(reasoning("scores")[problem, 0, option, 0], label) + weighted / sum(weights))
    assert mean(losses) == total(objective, model, batch._replace(progress=torch.tensor(progress)))


def test_path_loss_and_summed_paths(small):
    model, objective, batch = small("cpcnet_raven")
    paths = completions(model, batch)("path_scores")[:, 0, :, 0]
    expected = sum(
        mean(
            bce(paths[i, option, path], batch.answers[i, 0] == option)
            for i in range(2)
            for option in range(8)
        )
        for path in range(2)
    )
    assert expected == total(objective, model, batch)
    torch.testing.assert_close(model(batch.panels)[:, 0], paths[..., 0] + paths[..., 1])


def test_prd_draws_its_three_kinds_of_negative():
    torch.manual_seed(0)
    kinds, candidate_places = Counter(), set()
    for problem, rows in enumerate(draw_rows(Matrix(), 2000, torch.device("cpu"))):
        first, second, fake = (rows - 16 * problem).tolist()
        assert sorted([first, second]) == [[0, 1, 2], [3, 4, 5]]
        if set(second[:2]) < set(fake) and 8 <= max(fake) < 16:
            kinds["candidate"] += 1
            candidate_places.add(fake.index(max(fake)))
        elif {6, 7} < set(fake) and min(fake) in second:
            kinds["last row"] += 1
        else:
            assert not 0 <= fake[0] < 16 and [panel % 16 for panel in fake] in (first, second)
            kinds["foreign"] += 1
    assert kinds == pytest.approx({"candidate": 500, "last row": 500, "foreign": 1000}, abs=70)
    assert candidate_places == {0, 1, 2}


def test_prd_loss_and_answer(small):
    model, objective, batch = small("prd_raven")

    def logit(one, other):
        one, other = (model.reasoner.embed(model.encode(row[None])[0]) for row in (one, other))
        return model.reasoner.classifier((one - other).abs())

    loss = total(objective, model, batch)
    rows = batch.panels.flatten(0, 1)[draw_rows(Matrix(), 2, torch.device("cpu"))]
    assert mean((bce(logit(a, b), 1) + bce(logit(a, fake), 0)) / 2 for a, b, fake in rows) == loss
    panels = batch.panels[0]
    expected = [
        mean(truth(logit(row, panels[[6, 7, t]]), 1) for row in panels[:6].split(3)) for t in range(8, 16)
    ]
    assert model(batch.panels)[0, 0].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("recipe", "columns"), [("ncd_raven", False), ("ncd_pgm_neutral", True)])
def test_ncd_loss(small, recipe, columns):
    model, objective, batch = small(recipe)
    model.eval()
    readings = [[[0, 1, 2], [3, 4, 5], *([6, 7, t] for t in range(8, 16))]]
    readings += [[[0, 3, 6], [1, 4, 7], *([2, 5, t] for t in range(8, 16))]] * columns
    losses = []
    for own, other in (batch.panels, batch.panels.flip(0)):
        maps = model.encode(torch.cat([own[:12], other[12:]])[None])[0][0]
        features = [model.reasoner.embed(maps[torch.tensor(lines)]) for lines in readings]
        centred = sum(feature - (feature[0] + feature[1]) / 2 for feature in features)
        losses += [bce(logit, row < 2) for row, logit in enumerate(model.reasoner.classifier(centred))]
    assert mean(losses) == total(objective, model, batch)


COLUMN_ORDER = [0, 3, 6, 1, 4, 7, 2, 5, 8]


def test_sslvmb_matrix_loss(small):
    model, objective, batch = small("sslvmb_raven")
    loss = total(objective, model.eval(), batch)
    cell, scrambled = torch.randint(8, ()), torch.randint(8, (8,)).tolist()
    contexts = [list(range(8)), *([t if i == cell else i for i in range(8)] for t in range(8, 16)), scrambled]
    expected = mean(
        bce(score(model, panels[context + [context[i] for i in COLUMN_ORDER[:8]]]), example == 0)
        for panels in batch.panels
        for example, context in enumerate(contexts)
    )
    assert expected == loss


def test_sslvmb_matrix_answer(small):
    model, _, batch = small("sslvmb_raven", problems=1)
    model.eval()
    expected = []
    for candidate in range(8, 16):
        rows = batch.panels[0, [*range(8), candidate]]
        orders = [3, 4, 5, 6, 7, 8, 0, 1], [0, 1, 2, 6, 7, 8, 3, 4]
        expected.append(sum(score(model, torch.cat([rows[i], rows[COLUMN_ORDER][i]])).item() for i in orders))
    assert model(batch.panels).flatten().tolist() == pytest.approx(expected, abs=1e-6)


def test_sslvmb_bongard_loss(small):
    model, objective, batch = small("sslvmb_bongard_logo")
    assert batch.panels.shape[1] == 12
    loss, losses = total(objective, model.eval(), batch), []
    (reduced,) = model.reasoner.reduce(model.encode(batch.panels))
    for (i, j), supports in zip(torch.randint(6, (2, 2)), reduced, strict=True):
        rest = supports * 6 / 5
        rest[i] = rest[6 + j] = 0
        for side, query in enumerate((supports[i], supports[6 + j])):
            maps = torch.cat([rest, query[None]])[None]
            logits = model.reasoner.relate((maps,), model.table("completions")[:1])("scores").flatten()
            losses += [bce(logit, option == side) for option, logit in enumerate(logits)]
    assert mean(losses) == loss
