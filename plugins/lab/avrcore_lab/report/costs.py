"""What each experiment cost: parameters, FLOPs and training time."""

from datetime import timedelta
from functools import cache
from statistics import fmean

import attrs
lazy import torch
lazy from torch.nn.attention import SDPBackend, sdpa_kernel
lazy from torch.utils.flop_counter import FlopCounterMode

from avrcore import UserError
from avrcore.cli import say
from avrcore.recipe import Recipe, Train
from avrcore_lab.report.result import Result
from avrcore_lab.report.study import Study
from avrcore_lab.report.table import Cell, Row, Table
lazy from avrcore.train import assemble


@cache
def count_flops(recipe: Recipe) -> int:
    """To answer one problem: two for each multiply-add in convolutions and matrix products."""
    parts, size = assemble(recipe), recipe.data.config.size
    panels = torch.zeros(1, parts.model.format.panels, parts.dataset.channels, size, size, dtype=torch.uint8)
    # The counter does not see into fused LSTMs or attention, nor the fast paths that need no gradients.
    with (
        torch.enable_grad(),
        torch.backends.mkldnn.flags(enabled=False, deterministic=None, allow_tf32=None, fp32_precision=None),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        parts.model.eval()(panels)
    return counter.get_total_flops()


def _flops(result: Result) -> Cell:
    if result.run.info.get("solver"):
        return Cell()
    try:
        flops = count_flops(attrs.evolve(result.run.recipe, train=Train(), published=None))
    except UserError as error:
        say(f"No FLOPs for {result.row}: {error}")
        return Cell()
    return Cell(f"{flops / 1e9:.3g}" if flops < 1e12 else f"{flops / 1e9:,.0f}", flops / 1e9)


def _count(number: int | None) -> Cell:
    return Cell() if number is None else Cell(f"{number:,}", number)


def cost_table(study: Study) -> Table:
    """A row for each set of seeds that was trained, however many evaluations it had."""
    rows = []
    trained = {
        group.first.run.folder: group for name in study.rows for group in study.groups if group.row == name
    }
    for group in trained.values():
        records = [result.run.results or result.record for result in group.members]
        seconds = fmean(record["seconds"]["train"] for record in records)
        cells = [
            _count(len(records)),
            _count(records[0]["counts"].get("train")),
            _count(records[0]["parameters"]),
            _flops(group.first),
            Cell(str(timedelta(seconds=round(seconds))), seconds),
            Cell("; ".join(dict.fromkeys(record["hardware"] for record in records))),
        ]
        rows.append(Row(group.row if group.first.is_transfer else f"{group.row} / {group.column}", cells))
    return Table(
        title=f"{study.title}: cost",
        columns=["Seeds", "Training problems", "Parameters", "GFLOPs", "Training time", "Hardware"],
        rows=rows,
        notes=["GFLOPs are for answering one problem; a multiply-add is two. Times are means, in h:mm:ss."],
    )
