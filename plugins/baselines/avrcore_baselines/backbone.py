"""Networks from timm, as an encoder and as a part of the reasoners that read stacked pixels."""

from typing import Any, Self

import attrs
import timm
import torch
from attrs.validators import ge, le, optional
from torch import Tensor, nn
from torch.nn import functional as F

from avrcore import Misfit, Reasoner, ReasonerSetup, Shape, StagedEncoder, UserError
from avrcore_baselines.pixels import centred


def _known_to_timm(_: object, field: attrs.Attribute[str], name: str) -> None:
    # This also refuses hub addresses, for which timm would go online just to build the network.
    if not timm.is_model(name) or ("." in name and name not in timm.list_pretrained()):
        raise ValueError(f"'{field.name}' must be in timm's list, such as 'resnet50.a1_in1k', not {name!r}")


@attrs.frozen(kw_only=True)
class BackboneConfig:
    model: str = attrs.field(default="resnet18", validator=_known_to_timm)
    """A name from ``timm.list_models()``, or with its weights' tag from ``timm.list_pretrained()``."""
    pretrained: bool = False
    """Starts training from the model's published weights, which timm downloads once and caches."""


class Backbone(nn.Module):
    """A timm network without its head. It maps pictures [M, C, H, W] in −1…1 to its last maps.

    The pictures are brought to 0…`white`, and then standardised as in the network's pretraining.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, config: BackboneConfig, picture: Shape, *, frozen_norms: bool = False, white: int = 1
    ) -> None:
        super().__init__()
        self.config, self.picture, self.frozen_norms, self.white = config, picture, frozen_norms, white
        try:
            self.network = self._create(pretrained=False)
            for name, key in (("mean", "mean"), ("deviation", "std")):
                values = torch.tensor(self.network.pretrained_cfg[key])
                values = values if len(values) == picture[0] else values.mean()
                self.register_buffer(name, values.view(-1, 1, 1), persistent=False)
            with torch.no_grad():
                _, channels, height, width = self.eval()(torch.zeros(1, *picture)).shape
        except (RuntimeError, AssertionError, ValueError) as error:  # each family has its own way to refuse
            raise Misfit(f"timm's {config.model} gives no maps for inputs of {picture} ({error})") from error
        self.shape: Shape = (channels, height, width)
        self.train()

    def _create(self, *, pretrained: bool) -> Any:
        name = self.config.model
        return timm.create_model(
            name,
            pretrained=pretrained,
            features_only=True,
            out_indices=(-1,),
            in_chans=self.picture[0],
            img_size=self.picture[1:] if timm.get_pretrained_cfg_value(name, "fixed_input_size") else None,
        )

    def load_pretrained(self) -> None:
        if not self.config.pretrained:
            return
        try:
            trained = self._create(pretrained=True)
        except Exception as error:  # The hub's client, its HTTP library and timm each have their own types.
            raise UserError(
                f"The weights of timm's {self.config.model} could not be fetched ({error}). Check the "
                "connection to the model hub, or set pretrained = false to start from random weights."
            ) from error
        self.network.load_state_dict(trained.state_dict())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen_norms:
            for layer in self.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()
        return self

    def forward(self, pictures: Tensor) -> Tensor:
        (maps,) = self.network(((pictures + 1) * (self.white / 2) - self.mean) / self.deviation)
        return maps.permute(0, 3, 1, 2) if getattr(self.network, "output_fmt", None) == "NHWC" else maps


class TimmEncoder(StagedEncoder):
    """The last feature map of any timm network, with the pixel scale that it was trained on."""

    @attrs.frozen(kw_only=True)
    class Config(BackboneConfig):
        cells: int | None = attrs.field(default=None, validator=optional([ge(1), le(64)]))
        """Average the map down to this side. With 1, a panel is one vector."""

    first_stage_weights = "backbone"

    def __init__(self, config: Config, channels: int, size: int) -> None:
        super().__init__(config, channels, size)
        self.backbone = Backbone(config, (channels, size, size))
        width, *sides = self.backbone.shape
        self.shapes = ((width, config.cells or sides[0], config.cells or sides[1]),)
        self.measured_shape = self.shapes[0]

    def load_pretrained(self) -> None:
        self.backbone.load_pretrained()

    def measure(self, pixels: Tensor) -> Tensor:
        maps = self.backbone(centred(pixels))
        return F.adaptive_avg_pool2d(maps, self.config.cells) if self.config.cells else maps

    def read(self, measures: Tensor) -> tuple[Tensor, ...]:
        return (measures,)


class StackReasoner(Reasoner):
    """A reasoner whose backbone reads a stack of `panels` panels as the channels of one picture."""

    outputs = frozenset({"scores", "feature"})

    def __init__(
        self,
        config: BackboneConfig,
        setup: ReasonerSetup,
        panels: int,
        *,
        frozen_norms: bool = False,
        white: int = 1,
    ) -> None:
        super().__init__(config, setup)
        channels, height, width = setup.shapes[-1]
        picture = (panels * channels, height, width)
        self.backbone = Backbone(config, picture, frozen_norms=frozen_norms, white=white)
        self.feature_size = self.backbone.shape[0]

    def load_pretrained(self) -> None:
        self.backbone.load_pretrained()

    def embed(self, stacks: Tensor) -> Tensor:
        """Map stacks [..., panels, D, h, w] to vectors [..., feature_size]."""
        pictures = stacks.reshape(-1, *self.backbone.picture)
        return self.backbone(pictures).mean((2, 3)).unflatten(0, stacks.shape[:-4])
