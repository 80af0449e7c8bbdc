"""The device, its precision, and the other processes of a run under torchrun."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn

from avrcore.errors import UserError
from avrcore.heap import keeping_memory
from avrcore.settings import Precision

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def gpu_count() -> int:
    """The GPUs that can be used. Torch also counts those whose driver is too old for it."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device; by default a GPU if there is one. Under torchrun, this process's own GPU."""
    name = str(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    kind, colon, number = name.lower().partition(":")
    if kind not in ("cpu", "cuda") or (colon and not number.isdecimal()):
        raise UserError(f"--device {name}: not a device. Use cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= (count := gpu_count()):
        raise UserError(
            f"--device {name}: torch sees {count} CUDA device(s). Check the driver, or use --device cpu."
        )
    _require_kernels(device := torch.device("cuda", index))
    return device


def _require_kernels(device: torch.device) -> None:
    """Torch itself only warns of a card that it was not built for, and fails at the first kernel."""
    major, minor = torch.cuda.get_device_capability(device)
    card = 10 * major + minor
    listed = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    built = [(kind, int(number)) for kind, number in listed]  # none for ROCm
    # A binary serves the later cards of its generation. The driver compiles `compute` code for any later one.
    if built and not any(code <= card and (kind == "compute" or code // 10 == major) for kind, code in built):
        oldest = min(code for _, code in built)
        build = "an older CUDA (12.6 has the V100 and the P100)" if card < oldest else "a newer CUDA"
        raise UserError(
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)} "
            f"(compute capability {major}.{minor}). Install a build for {build} from "
            "https://pytorch.org/get-started/locally/, or use --device cpu."
        )


@cache
def _cpu_has_bf16() -> bool:
    avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return avx512 and "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    if precision == "auto":
        # Without instructions for it, bf16 is several times slower than fp32.
        if device.type == "cuda":
            precision = "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp32"
        else:
            precision = "bf16" if _cpu_has_bf16() else "fp32"
    return DTYPES[precision]


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    # A CUDA graph must record each cast of a weight, so none may come from the cache.
    lower = None if dtype == torch.float32 else dtype
    return torch.autocast(device.type, lower, enabled=lower is not None, cache_enabled=False)


@contextmanager
def switched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Change one of torch's settings for a while. Its own ``cudnn.flags`` resets all the others too."""
    with ExitStack() as stack:
        if (before := getattr(owner, name)) != value:
            setattr(owner, name, value)
            stack.callback(setattr, owner, name, before)
        yield


@contextmanager
def cudnn(*, tune: bool, exact: bool = False) -> Iterator[None]:
    """With `tune`, time the algorithms for each new shape, unless the user asked for repeatable results.
    With `exact`, fp32 is not rounded to TF32."""
    backend: Any = torch.backends.cudnn
    with ExitStack() as stack:
        if tune and not (backend.deterministic or torch.are_deterministic_algorithms_enabled()):
            stack.enter_context(switched(backend, "benchmark", True))
        # The parent comes first: an operator that inherits its precision would stop doing so once set.
        for owner in (backend, backend.conv, backend.rnn) if exact else ():
            stack.enter_context(switched(owner, "fp32_precision", "ieee"))
        yield


def place[M: nn.Module](module: M, device: torch.device) -> M:
    """Move a module to the device, with its 2-D convolutions channels-last."""
    for layer in module.to(device).modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return module


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} thread(s)"


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Get ready to work on the device, and join the other processes if torchrun started this one."""
    joins = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized()
    cuda = device.type == "cuda"
    # Each step reseeds torch, which must not show in the caller's own random numbers.
    with torch.cuda.device(device) if cuda else keeping_memory(), torch.random.fork_rng([device] * cuda):
        if joins:
            # Flags and figures travel between the hosts, so that agreeing on them never waits for a GPU.
            distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda else "gloo")
        try:
            yield
        finally:
            if joins:
                distributed.destroy_process_group()


def is_out_of_memory(error: Exception) -> bool:
    # The CPU allocator, CUDA's runtime and cuBLAS raise plain RuntimeErrors.
    signs = ("allocate memory", "bad_alloc", "out of memory", "ALLOC_FAILED")
    worded = any(words in str(error) for words in signs)
    return worded or isinstance(error, MemoryError | torch.OutOfMemoryError)


@contextmanager
def memory_advice(setting: str) -> Iterator[None]:
    """Turn running out of memory into an error that names the setting to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(f"Out of memory. Lower {setting}, or data.size.") from error


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def gather(value: Any) -> list[Any]:
    """Every process's value, in the order of their ranks. It also waits for them all."""
    values = [value] * world_size()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def anyone(flag: bool) -> bool:
    """Whether the flag is set in any process. Clocks and signals differ among them; what follows must not."""
    if world_size() == 1:
        return flag
    count = torch.tensor([int(flag)])
    distributed.all_reduce(count)
    return bool(count)


def share_weights(module: nn.Module) -> None:
    """Give every process the first one's weights and batch-norm statistics."""
    if world_size() > 1:
        for tensor in module.state_dict().values():
            distributed.broadcast(tensor, 0)
