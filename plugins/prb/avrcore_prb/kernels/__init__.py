"""Triton kernels for a residual block: 3×3 `ConvNorm`s and dropout, plus a 1×1 `ConvNorm` shortcut.

Such a block is bound by memory traffic, so training stores only each convolution's raw output. Its batch
statistics are gathered as it is written, and its norm and ReLU are applied as it is read.

`dispatch` is the entry, and the one module that does not import Triton. In the others, maps are contiguous
[N, H, W, C], and a *pixel* is an index into their first three axes. A *column* is a pair (n, x): many kernels
take a tile of columns and walk down its rows.
"""
