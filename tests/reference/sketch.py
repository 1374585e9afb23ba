"""What training added to each weight, in a few numbers, so that a recording need not hold the model."""

import hashlib

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[np.floating]]

SIZE = 8


def sketch(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Sums of the values under fixed random signs. Two sketches lie about as far apart as their tensors do."""
    # A hash gives the same signs in every version of NumPy, which its generators do not promise.
    noise: NDArray[np.uint8] = np.frombuffer(hashlib.shake_128(b"signs").digest(SIZE * values.size), np.uint8)
    signs = np.where(noise.reshape(SIZE, -1) % 2, 1.0, -1.0)
    return signs @ values.ravel() / SIZE**0.5


def sketch_changes(start: Tensors, end: Tensors) -> Tensors:
    sketches = {}
    for name, weight in end.items():
        change = weight.astype(np.float64) - start[name]
        if name.endswith("attn.c_attn.bias"):
            change.reshape(3, -1)[1] = 0  # the key third has a true gradient of zero, so its change is rounding noise
        sketches[name] = sketch(change)
    return sketches
