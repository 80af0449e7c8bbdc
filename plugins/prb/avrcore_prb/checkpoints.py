"""Reading the checkpoints that the PredRNet authors' code writes."""

import re
from collections.abc import Collection
from pathlib import Path

import attrs
import torch
from torch import Tensor, nn

from avrcore import UserError, suggest
from avrcore.recipe import find_recipe

ARCHITECTURES = ("predrnet_raven", "predrnet_vad", "predrnet_analogy", "sspredrnet_raven", "sspredrnet_vad")
"""``predrnet_analogy`` is the earlier code's name for ``predrnet_vad``."""

# Applied in order, they turn the name of one of our weights into the authors' name for it.
RENAMINGS = {
    r"^encoder\.blocks\.(\d+)\.shortcut": r"res\1.downsample.1",
    r"^encoder\.blocks\.": "res",
    r"^reasoner\.reducer": "channel_reducer",
    r"^reasoner\.blocks\.": "prb",
    r"^reasoner\.classifier": "classifier.mlp",
    r"\.refiner": "",
    r"\.predictor": ".pconv",
    r"\.shortcut": ".downsample",
    r"\.branch\.0": ".conv1",
    r"\.branch\.1": ".conv2",
    r"\.branch\.2": ".conv3",
    r"\.(conv|hidden)\.": ".0.",
    r"\.norm\.": ".1.",
    r"\.output\.": ".4.",
}


def authors_name(name: str) -> str:
    for pattern, replacement in RENAMINGS.items():
        name = re.sub(pattern, replacement, name)
    return name


def _some(names: Collection[str]) -> str:
    listed = ", ".join(map(repr, sorted(names)[:3]))
    return listed + (f" and {len(names) - 3} more" if len(names) > 3 else "")


@attrs.frozen(eq=False)
class Checkpoint:
    """The weights of a checkpoint file, under the authors' names."""

    path: Path
    architecture: str
    weights: dict[str, Tensor]

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        advice = "Name a file that the PredRNet authors' code saved, such as model_best.pth.tar."
        if not path.is_file():
            raise UserError(f"{path}: no such file. {advice}")
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged file can fail anywhere in torch's reader, with any type.
            raise UserError(
                f"{path}: it is unreadable, damaged or no checkpoint, or it holds objects other than tensors "
                f"and plain values, which are unsafe to load. {advice}"
            ) from error
        if not isinstance(content, dict) or not {"arch", "state_dict"} <= content.keys():
            raise UserError(f"{path}: it lacks 'arch' or 'state_dict'. {advice}")
        architecture, weights = str(content["arch"]).lower(), content["state_dict"]
        if architecture not in ARCHITECTURES:
            raise UserError(
                f"{path}: unknown 'arch' {architecture!r}. {suggest(architecture, ARCHITECTURES)}"
            )
        if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
            raise UserError(f"{path}: its 'state_dict' is not a table of tensors. {advice}")
        # DataParallel adds the prefix.
        return cls(
            path, architecture, {str(key).removeprefix("module."): value for key, value in weights.items()}
        )

    def paper_recipe(self, dataset: str) -> Path:
        """The recipe that supplies what a checkpoint does not record, such as the column pass."""
        model = self.architecture.partition("_")[0]
        general = find_recipe(f"recipes/paper/_{model}.toml")
        special = general.parent / f"_{model}_{dataset}.toml"
        return special if special.is_file() else general

    def load_into(self, model: nn.Module) -> None:
        """Set every weight of `model`, or raise `UserError` unless the two hold exactly the same ones."""
        state = model.state_dict()
        shapes = {authors_name(name): list(value.shape) for name, value in state.items()}
        faults = []
        if missing := shapes.keys() - self.weights.keys():
            faults.append(f"missing weights: {_some(missing)}")
        if extra := self.weights.keys() - shapes.keys():
            faults.append(f"extra weights: {_some(extra)}")
        faults += [
            f"{name!r} has the shape {list(value.shape)}, not {shapes[name]}"
            for name, value in self.weights.items()
            if name in shapes and list(value.shape) != shapes[name]
        ][:3]
        if faults:
            raise UserError(
                f"{self.path}: this {self.architecture} checkpoint does not fit the model: "
                f"{'; '.join(faults)}. Give --data the dataset that it was trained on, and --set any setting "
                "that differed from the paper's, such as reasoner.blocks or encoder.widths."
            )
        if broken := [name for name, value in self.weights.items() if not value.isfinite().all()]:
            raise UserError(
                f"{self.path}: NaN or infinite values in {_some(broken)}. Use a checkpoint from before "
                "training diverged."
            )
        model.load_state_dict({name: self.weights[authors_name(name)] for name in state})
