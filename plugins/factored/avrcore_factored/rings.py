"""An encoder that cuts nothing out: it filters all windows of a picture alike, and learns what they show.

Axes: M panels, W windows of a panel, G groups of windows, D traits of a window.
"""

import attrs
import torch
from attrs.validators import deep_iterable, ge, le, max_len, min_len
from torch import Tensor, nn
from torch.nn import functional as F

from avrcore import StagedEncoder
from avrcore.data import coverage
from avrcore_factored.windows import ring_filters, ring_spectra, window_centres

SIDE = 32
"""Every window is resampled to this many pixels a side, so one set of filters serves all scales."""
SPOTS = ((-1, 0, 0), (1, -0.5, 0), (1, 0.5, 0), (1, 0, -0.5), (1, 0, 0.5))
"""Scale, x and y of the groups that start as one window: the finest middle, and the second scale's sides."""
PLACE, CONTENT = 4.0, 0.3
"""How much a window's place and its contents count towards its share in a group."""
SPREAD = 2.0
"""The standard deviation of each number."""


class Rings(StagedEncoder):
    """Reads ring spectra in sliding windows at several scales, with one network for all of them."""

    @attrs.frozen(kw_only=True)
    class Config:
        steps: tuple[int, ...] = attrs.field(
            default=(2, 4, 6), validator=[min_len(2), max_len(4), deep_iterable([ge(2), le(12)])]
        )
        """For each scale, coarsest first, the steps across the picture. A window's radius is one step."""
        rings: int = attrs.field(default=14, validator=[ge(1), le(SIDE // 2)])
        """The rings of a window."""
        harmonics: int = attrs.field(default=6, validator=[ge(1), le(16)])
        """The most waves round a ring."""
        width: int = attrs.field(default=96, validator=[ge(1), le(1024)])
        """The hidden units of the network that reads a window."""
        depth: int = attrs.field(default=2, validator=[ge(0), le(8)])
        """Its residual layers."""
        traits: int = attrs.field(default=8, validator=[ge(1), le(64)])
        """The numbers that describe a window, and that each group of windows averages."""
        counts: int = attrs.field(default=6, validator=[ge(1), le(64)])
        """The numbers that are sums over the windows."""
        known_groups: bool = True
        """Whether the groups start as each scale, the middle and the four sides. Otherwise at random."""
        marks: bool = True
        """Whether it also marks windows on grids, for the rules on places."""

        def __attrs_post_init__(self) -> None:
            if list(self.steps) != sorted(set(self.steps)):
                raise ValueError(
                    f"'steps' must rise from each scale to the next, as [2, 4, 6] does: {self.steps}"
                )

    measured_dtype = torch.float16
    filters: Tensor
    kinds: Tensor

    def __init__(self, config: Config, channels: int, size: int) -> None:
        super().__init__(config, channels, size)
        self.register_buffer("filters", ring_filters(SIDE, config.rings, config.harmonics), persistent=False)
        self.resamplers = nn.Module()
        for scale, count in enumerate(config.steps):
            weights = torch.from_numpy(coverage(size, count * SIDE // 2))
            self.resamplers.register_buffer(f"scale_{scale}", weights, persistent=False)
        centres, width = window_centres(config.steps), config.width
        self.measured_shape = (len(centres), channels * config.rings * (1 + config.harmonics))
        # Windows that a turn or a reflection of the picture exchanges share a code, so marks turn with it.
        offsets = centres[:, 1:].abs().sort().values.round(decimals=3)
        distinct, kinds = torch.cat([centres[:, :1], offsets], 1).unique(dim=0, return_inverse=True)
        self.register_buffer("kinds", kinds, persistent=False)

        self.standardise = nn.BatchNorm1d(self.measured_shape[1])
        self.first = nn.Linear(self.measured_shape[1], width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())
            for _ in range(config.depth)
        )
        starts = _first_groups(centres, len(config.steps))
        finest_two = len(config.steps) - 1 - torch.arange(config.counts) % 2
        # These tables are kept flat, so that Muon and weight decay do not take them for layers.
        self.codes = nn.Parameter(0.3 * torch.randn(len(distinct) * width))
        self.groups = nn.Parameter((starts if config.known_groups else torch.randn_like(starts)).flatten())
        self.counted = nn.Parameter((centres[:, :1] == finest_two).float().flatten())

        # Every other window of a scale tiles the picture. All of the finest are needed to follow lines.
        tilings = [(scale, 2) for scale, count in enumerate(config.steps) if count > 3]
        self.grids = [*tilings, (len(config.steps) - 1, 1)] if config.marks else []
        sides = [len(range(0, config.steps[scale] - 1, stride)) for scale, stride in self.grids]
        self.parts = [starts.shape[1], config.traits, config.counts, len(self.grids)]
        self.heads = nn.Linear(width, sum(self.parts))
        numbers = starts.shape[1] * config.traits + config.counts
        self.output_norm = nn.BatchNorm1d(numbers, affine=False)
        self.shapes = (*((1, side, side) for side in sides), (numbers, 1, 1))

    @property
    def first_stage_key(self) -> object:
        return self.config.steps, self.config.rings, self.config.harmonics

    def measure(self, pixels: Tensor) -> Tensor:
        """[M, W, ·]: the spectra of each channel."""
        with torch.autocast(pixels.device.type, enabled=False):
            ink = 1 - pixels.float() / 255
            spectra = [
                ring_spectra(weights @ ink @ weights.T, SIDE, self.filters)
                for weights in self.resamplers.buffers()
            ]
        return torch.cat(spectra, 2).transpose(1, 2).flatten(2).half()

    def read(self, measures: Tensor) -> tuple[Tensor, ...]:
        windows, steps = len(self.kinds), self.config.steps
        hidden = self.first(self.standardise(measures.float().flatten(0, 1))).unflatten(0, (-1, windows))
        hidden = F.silu(hidden + self.codes.view(-1, self.config.width)[self.kinds].to(hidden.dtype))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        # The relations compare numbers more finely than bf16 holds them.
        with torch.autocast(measures.device.type, enabled=False):
            shown, traits, present, marks = self.heads(hidden.float()).split(self.parts, 2)
            shares = (CONTENT * shown + PLACE * self.groups.view(windows, -1)).softmax(1)  # [M, W, G]
            counts = (present.sigmoid() * self.counted.view(windows, -1)).sum(1)
            numbers = SPREAD * self.output_norm(torch.cat([(shares.mT @ traits).flatten(1), counts], 1))
        by_scale = marks.sigmoid().mT.split([(count - 1) ** 2 for count in steps], 2)
        lattices = [
            by_scale[scale][:, index, None].unflatten(2, (steps[scale] - 1, -1))[..., ::stride, ::stride]
            for index, (scale, stride) in enumerate(self.grids)
        ]
        return (*lattices, numbers[..., None, None])


def _first_groups(centres: Tensor, scales: int) -> Tensor:
    """[W, G]: 1 for a group's windows, and −1 for the others."""
    members = [centres[:, 0] == scale for scale in range(scales)]
    for scale, *spot in SPOTS:
        distances = (
            (centres[:, 1:] - torch.tensor(spot)).norm(dim=1).where(members[scale % scales], torch.inf)
        )
        members.append(distances < distances.min() + 1e-3)
    return 2 * torch.stack(members, 1).float() - 1
