"""avrcore's own methods, which reason about each group of features separately."""

from avrcore import hookimpl


@hookimpl
def avrcore_components() -> dict[str, str]:
    return {
        "encoder.patchnet": "avrcore_factored.patchnet:PatchNet",
        "encoder.regions": "avrcore_factored.regions:Regions",
        "encoder.objects": "avrcore_factored.objects:Objects",
        "encoder.rings": "avrcore_factored.rings:Rings",
        "reasoner.invariants": "avrcore_factored.invariants:Invariants",
        "reasoner.grouped": "avrcore_factored.grouped:GroupedPredictor",
        "reasoner.votes": "avrcore_factored.votes:FeatureVotes",
        "objective.number_prediction": "avrcore_factored.number_prediction:NumberPrediction",
        "objective.row_prediction": "avrcore_factored.row_prediction:RowPrediction",
        "objective.leave_one_out": "avrcore_factored.leave_one_out:LeaveOneOut",
        "inference.nearest": "avrcore_factored.row_prediction:Nearest",
        "inference.leave_one_out": "avrcore_factored.leave_one_out:MeanOverLeaveOuts",
    }
