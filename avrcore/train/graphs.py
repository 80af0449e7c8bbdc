"""Replaying a function as one CUDA graph, so that the host launches one thing a call."""

from collections.abc import Callable
from weakref import WeakMethod

import torch
from torch import Tensor

WARM_UP_CALLS = 2


class Replayed[T]:
    """Replays a method for the shapes of its first call. The result is overwritten by the next call.

    The first calls are ordinary ones, in which kernels compile and optimisers make their state.
    """

    def __init__(self, method: Callable[..., T]) -> None:
        # The method's owner holds this object. As a cycle they would keep their graph until the garbage
        # collector ran, perhaps during the next recording, which freeing a graph ruins.
        self.method = WeakMethod(method)
        self.calls = 0
        self.shapes: list[torch.Size] = []
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self, *inputs: Tensor) -> T:
        function = self.method()
        assert function is not None
        shapes = [tensor.shape for tensor in inputs]
        self.shapes = self.shapes or shapes
        if shapes != self.shapes:
            return function(*inputs)  # such as an epoch's partial batch
        self.calls += 1
        if self.calls <= WARM_UP_CALLS:
            # Autograd ties its nodes to the stream that first ran them, which must be the recorded one.
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                result = function(*inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return result
        if self.calls == WARM_UP_CALLS + 1:
            self.inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.result = function(*self.inputs)
        for static, tensor in zip(self.inputs, inputs, strict=True):
            static.copy_(tensor)
        self.graph.replay()
        return self.result
