import pytest

from avrcore.testing import check_encoder, check_inference, check_objective, check_reasoner

GROUPED = {"name": "grouped", "embedding_width": 16, "width": 8}
INVARIANTS = {"name": "invariants", "width": 4, "numbers": 3, "embedding_width": 8, "columns": True}


@pytest.mark.parametrize("encoder", [{"name": "patchnet", "widths": [4, 8]}, "regions", "objects", "rings"])
def test_encoder(encoder):
    check_encoder(encoder)


@pytest.mark.parametrize(
    "reasoner", [GROUPED, {"name": "votes", "embedding_width": 16, "width": 8}, INVARIANTS]
)
def test_reasoner(reasoner):
    check_reasoner(reasoner)


@pytest.mark.parametrize("labels", [False, True])
def test_row_prediction(labels):
    check_objective({"name": "row_prediction", "labels": labels}, reasoner=GROUPED)


def test_number_prediction():
    check_objective("number_prediction", reasoner=INVARIANTS)


def test_nearest():
    check_inference("nearest", reasoner=GROUPED)


def test_leave_one_out():
    check_objective("leave_one_out")
    check_inference("leave_one_out")
