import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from avrcore import Matrix, ReasonerSetup
from avrcore_factored.invariants import Invariants
from avrcore_factored.relations import evidence_and_test, linear_relations

MATRICES = {
    "a = b = c in each row": [1, 1, 1, 7, 7, 7, 4, 4, 4],
    "the same step along every row": [1, 3, 5, 6, 8, 10, 2, 4, 6],
    "a + b - c is the same in every row": [1, 2, 3, 5, 4, 9, 2, 6, 8],
    "a - b - c is the same in every row": [9, 2, 7, 5, 4, 1, 8, 3, 5],
    "each row is the one above, turned to the left": [1, 4, 9, 4, 9, 1, 9, 1, 4],
    "each row is the one above, turned to the right": [1, 4, 9, 9, 1, 4, 4, 9, 1],
}


def judge(matrix, *shapes, **config):
    torch.manual_seed(0)
    setup = ReasonerSetup(
        format=matrix, shapes=shapes, length=matrix.context + 1, outputs=frozenset({"scores"})
    )
    return Invariants(Invariants.Config(**config), setup), torch.from_numpy(matrix.tables()["completions"])


@given(st.integers(1, 4), st.integers(2, 4), st.integers(0, 99))
def test_a_context_that_keeps_a_relation_shows_no_miss_and_predicts_the_last_cell(rows, columns, seed):
    for relation in linear_relations(rows, columns, down_columns=True):
        cells = np.random.default_rng(seed).normal(size=rows * columns)
        cells -= np.linalg.pinv(relation.forms) @ relation.forms @ cells
        forbidden, predictor = evidence_and_test(relation.forms)
        assert forbidden @ cells[:-1] == pytest.approx(0, abs=1e-9)
        assert predictor @ cells[:-1] == pytest.approx(cells[-1])


@pytest.mark.parametrize("equation", MATRICES)
def test_before_any_training_it_picks_and_names_the_relation_that_holds(equation):
    reasoner, table = judge(Matrix(3, 3, 4), (2, 1, 1))
    *context, last = MATRICES[equation]
    ruled = [*context, last + 7, last - 6, last, last + 13]
    features = (torch.tensor([ruled, [2] * 12]).T.float()[None, :, :, None, None],)
    assert reasoner(features, table).option_scores().argmax() == 2
    [reason] = reasoner.reasons(features, table, 2, ["size", "ink"])
    assert reason == ("size", [f"{value}.0" for value in MATRICES[equation]], equation, 1)


@pytest.mark.parametrize(
    ("cells", "relation"),
    [
        (["1", "2", "3", "1 2", "2 3", "3 4", "2 4", "1 3", "2 4"], "each step moves them on by 1"),
        (
            ["1", "2 3", "1 2 3", "4", "1 4", "1 4", "2", "4", "2 4"],
            "the last has the places of any of the others",
        ),
    ],
)
def test_rules_on_places_are_followed(cells, relation):
    reasoner, table = judge(Matrix(3, 3, 2), (1, 2, 2), (1, 1, 1))
    marks = torch.tensor([[str(place) in cell for place in range(1, 5)] for cell in [*cells, "1 2"]])
    features = (marks.float().view(1, 10, 1, 2, 2), torch.zeros(1, 10, 1, 1, 1))
    assert reasoner(features, table).option_scores().argmax() == 0
    assert reasoner.reasons(features, table, 0, ())[0][1:3] == (cells, relation)


@pytest.mark.parametrize(("quarters", "way"), [(1, "left"), (-1, "right")])
def test_marks_that_turn_are_followed_with_its_setting(quarters, way):
    firsts = torch.eye(9)[torch.tensor([[0, 1], [1, 5], [2, 7]])].sum(1).view(3, 3, 3)
    cells = [first.rot90(quarters * step) for first in firsts for step in range(3)]
    marks = torch.stack([*cells[:8], cells[7], cells[8]])[None, :, None]
    features = (marks, torch.zeros(1, 10, 1, 1, 1))
    reasoner, table = judge(Matrix(3, 3, 2), (1, 3, 3), (1, 1, 1), turns=True)
    assert reasoner(features, table).option_scores().argmax() == 1
    assert reasoner.reasons(features, table, 1, ())[0].relation == f"each step turns them to the {way}"
    assert judge(Matrix(3, 3, 2), (1, 3, 3), (1, 1, 1))[0].reasons(features, table, 1, ()) == []


def test_a_rule_down_the_columns_needs_its_setting():
    values = torch.tensor([1.0, 9, 20, 1, 9, 20, 1, 9, 20, 50]).view(1, 10, 1, 1, 1)
    reasoner, table = judge(Matrix(3, 3, 2), (1, 1, 1), columns=True)
    assert "a = b = c in each column" in [relation.equation for relation in reasoner.linear]
    assert reasoner((values,), table).option_scores().argmax() == 0


def test_a_candidates_score_ignores_the_other_candidates():
    reasoner, table = judge(Matrix(3, 3, 8), (1, 2, 2), (5, 1, 1))
    features = (torch.rand(2, 16, 1, 2, 2).round(), torch.randn(2, 16, 5, 1, 1))
    others = tuple(torch.cat([maps[:, :9], maps[:, :7]], 1) for maps in features)
    first, second = (reasoner(each, table).option_scores()[..., 0] for each in (features, others))
    torch.testing.assert_close(first, second)


def test_a_whole_that_only_blends_its_halves_is_not_told():
    reasoner, table = judge(Matrix(3, 3, 4), (3, 1, 1))
    left = torch.tensor([1.0, 1, 1, 7, 7, 7, 4, 4, 4, 4, 12, 12])
    right = torch.tensor([2.0, 2, 2, 0, 0, 0, 9, 9, 9, 1, 9, 1])
    features = (torch.stack([(left + right) / 2, left, right], 1)[None, :, :, None, None],)
    reasons = reasoner.reasons(features, table, 0, ["size of all", "size of left", "size of right"])
    assert {reason.subject for reason in reasons} == {"size of left", "size of right"}
