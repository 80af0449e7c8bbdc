"""Meta-analogical contrastive learning, and the networks that it was published with, for avrcore."""

from avrcore import hookimpl


@hookimpl
def avrcore_components() -> dict[str, str]:
    return {
        "encoder.copinet_stem": "avrcore_analogy.stem:Stem",
        "encoder.lstm_stack": "avrcore_analogy.plain:StackEncoder",
        "reasoner.copinet": "avrcore_analogy.copinet:CoPINet",
        "reasoner.lstm": "avrcore_analogy.plain:Lstm",
        "reasoner.cnn": "avrcore_analogy.plain:Cnn",
        "objective.nce": "avrcore_analogy.nce:NoiseContrastive",
        "objective.analogy": "avrcore_analogy.analogy:Analogy",
        "objective.meta_contrast": "avrcore_analogy.meta_contrast:MetaContrast",
        "objective.maml": "avrcore_analogy.maml:Maml",
    }


@hookimpl
def avrcore_commands() -> dict[str, str]:
    return {"episodes": "avrcore_analogy.command:episodes"}
