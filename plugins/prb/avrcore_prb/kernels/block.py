"""A residual block as a sequence of kernels: training, with its gradients, and evaluation."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from avrcore.nn import ConvNorm
from avrcore_prb.kernels.convolve import Ending, convolve
from avrcore_prb.kernels.dispatch import MOST_COLOURS
from avrcore_prb.kernels.gradients import strided_input_grad, weight_grad
from avrcore_prb.kernels.join import Join
from avrcore_prb.kernels.norm import apply_slopes, settle_norm, settle_slopes
from avrcore_prb.kernels.pool import pool
from avrcore_prb.kernels.stem import convolve_picture, picture_weight_grad


def run(layers: list[ConvNorm], dropout: float, maps: Tensor, skipped: Tensor | None) -> Tensor:
    """The output of the block whose `layers` are its branch and then its shortcut."""
    with torch.cuda.device_of(maps):
        if not layers[0].norm.training:
            return _evaluate(layers, maps, skipped)
        parameters = (p for layer in layers for p in (layer.conv.weight, layer.norm.weight, layer.norm.bias))
        return _Training.apply(layers, dropout, maps, skipped, *parameters)


def _weights(layers: list[ConvNorm], dtype: torch.dtype) -> list[Tensor]:
    """The branch's weights as [outputs, 3, 3, inputs], then the shortcut's, still float32, as a matrix."""
    cast = (layer.conv.weight.to(dtype, memory_format=torch.channels_last) for layer in layers[:-1])
    return [*(weight.permute(0, 2, 3, 1).contiguous() for weight in cast), layers[-1].conv.weight.flatten(1)]


def _evaluate(layers: list[ConvNorm], maps: Tensor, skipped: Tensor | None) -> Tensor:
    stride = layers[0].conv.stride[0]
    *weights, skip_weight = _weights(layers, maps.dtype)
    *norms, skip_norm = (settle_norm(layer.norm) for layer in layers)
    skipped, _ = pool(maps if skipped is None else skipped, stride)
    if maps.shape[3] <= MOST_COLOURS:
        maps, _ = convolve_picture(maps, weights[0], stride, norms[0])
    else:
        maps, _ = convolve(maps, weights[0], Ending(norms[0]), stride=stride)
    for weight, norm in zip(weights[1:-1], norms[1:-1], strict=True):
        maps, _ = convolve(maps, weight, Ending(norm))
    return convolve(maps, weights[-1], Ending(norms[-1], None, skipped, skip_weight, skip_norm))[0]


class _Training(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, layers: list[ConvNorm], dropout: float, maps: Tensor, skipped: Tensor | None, *_: Tensor
    ) -> Tensor:
        stride = layers[0].conv.stride[0]
        *weights, skip_weight = _weights(layers, maps.dtype)
        pooled, skip_sums = pool(maps if skipped is None else skipped, stride, skip_weight)
        pixels = pooled.shape[:3].numel()
        skip_norm = settle_norm(layers[-1].norm, skip_sums, pixels)

        raws: list[Tensor] = []
        norms: list[Tensor] = []
        for layer, weight in zip(layers[:-1], weights, strict=True):
            if raws:
                raw, sums = convolve(raws[-1], weight, Ending(), maps_norm=norms[-1], summed=True)
            elif maps.shape[3] <= MOST_COLOURS:
                raw, sums = convolve_picture(maps, weight, stride)
            else:
                raw, sums = convolve(maps, weight, Ending(), stride=stride, summed=True)
            raws.append(raw)
            norms.append(settle_norm(layer.norm, sums, pixels))

        # Drawn on the device, so that each replay of a CUDA graph has a new mask.
        seed = torch.randint(2**31, (1,), device=maps.device) if dropout else None
        ctx.stride, ctx.dropout, ctx.forks = stride, dropout, skipped is None
        ctx.save_for_backward(maps, pooled, skip_weight, skip_norm, seed, *weights, *raws, *norms)
        return Join(raws[-1], norms[-1], pooled, skip_weight, skip_norm, seed, dropout).forward()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        maps, pooled, skip_weight, skip_norm, seed, *saved = ctx.saved_tensors
        depth, pixels = len(saved) // 3, pooled.shape[:3].numel()
        weights, raws, norms = saved[:depth], saved[depth : 2 * depth], saved[2 * depth :]
        onward = any(ctx.needs_input_grad[2:4])

        grad = grad.contiguous()
        join = Join(raws[-1], norms[-1], pooled, skip_weight, skip_norm, seed, ctx.dropout)
        sums, skip_sums = join.sums(grad)
        slopes, *norm_grads = settle_slopes(norms[-1], sums, pixels)
        skip_slopes, *skip_norm_grads = settle_slopes(skip_norm, skip_sums, pixels)
        grad, skip_grad, by_weight = join.grads(grad, slopes, skip_slopes, onward)
        grads = [by_weight[:, :, None, None], *skip_norm_grads]

        is_picture = maps.shape[3] <= MOST_COLOURS
        for index in range(depth - 1, 0, -1):
            raw, norm = raws[index - 1], norms[index - 1]
            grads[:0] = weight_grad(raw, grad, maps_norm=norm).permute(0, 3, 1, 2), *norm_grads
            grad, grad_sums = convolve(grad, weights[index], Ending(norm, raw), transposed=True, summed=True)
            assert grad_sums is not None
            slopes, *norm_grads = settle_slopes(norm, grad_sums, pixels)
            if index > 1 or not is_picture:
                apply_slopes(grad, raw, slopes)
        if is_picture:
            by_weight = picture_weight_grad(maps, weights[0], ctx.stride, grad, slopes)
        else:
            by_weight = weight_grad(maps, grad, stride=ctx.stride)
        grads[:0] = by_weight.permute(0, 3, 1, 2), *norm_grads

        if skip_grad is None:
            return None, None, None, None, *grads
        skip_weight = skip_weight.to(grad.dtype)
        if ctx.stride == 2:
            return (
                None,
                None,
                strided_input_grad(maps, grad, weights[0], skip_grad, skip_weight),
                None,
                *grads,
            )
        by_maps, _ = convolve(grad, weights[0], Ending(), transposed=True)
        by_skipped = skip_grad @ skip_weight
        return None, None, *((by_maps + by_skipped, None) if ctx.forks else (by_maps, by_skipped)), *grads
