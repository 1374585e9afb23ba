"""Between DLPack and torch. A tensor that the callback gets is always a copy, so it may be kept."""

import ctypes
import math
from typing import Any

import numpy as np
import torch

from trainhost_callback import abi
from trainhost_callback.errors import Refusal

CPU = 1
# By DLPack's code and bits.
DTYPES = {
    (0, 8): torch.int8,
    (0, 16): torch.int16,
    (0, 32): torch.int32,
    (0, 64): torch.int64,
    (1, 8): torch.uint8,
    (2, 16): torch.float16,
    (2, 32): torch.float32,
    (2, 64): torch.float64,
    (4, 16): torch.bfloat16,
    (6, 8): torch.bool,
}
memcmp = abi.returns(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)(("memcmp", ctypes.CDLL(None)))


def byte_count(lent: Any) -> int:
    return math.prod(lent.shape[: lent.ndim]) * lent.dtype.bits // 8


def copy_of(lent: Any, memory: Any = None) -> tuple[torch.Tensor, Any]:
    """The tensor, and the array that holds its bytes and lives as long as any view of it."""
    if memory is None:
        memory = np.empty(byte_count(lent), np.uint8)
    ctypes.memmove(memory.ctypes.data, lent.data, memory.nbytes)
    with torch.inference_mode(False):
        dtype = DTYPES[lent.dtype.code, lent.dtype.bits]
        flat = torch.from_numpy(memory).view(dtype) if memory.nbytes else torch.empty(0, dtype=dtype)
        return flat.view(lent.shape[: lent.ndim]), memory


def view_of(tensor: torch.Tensor) -> Any:
    """Valid while `tensor`, which must be dense and on the CPU, lives."""
    codes = [key for key, dtype in DTYPES.items() if dtype == tensor.dtype]
    if not codes:
        raise Refusal(f"a tensor of {tensor.dtype} cannot be passed to the model")
    sizes = ctypes.c_int64 * tensor.ndim
    device, dtype = abi.Device(CPU, 0), abi.DataType(*codes[0], 1)
    return abi.Tensor(tensor.data_ptr(), device, tensor.ndim, dtype, sizes(*tensor.shape), sizes(*tensor.stride()))
