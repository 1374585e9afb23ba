"""Compares trained weights by what training added to them, which is far less than the weights themselves."""

import numpy as np
from safetensors.numpy import load_file
from sketch import sketch_changes

# Of the size of a tensor's change. Rounding, which Adam magnifies, reaches a tenth of this in the recorded runs.
TOLERANCE = 5e-3


def changes(start, end):
    """Sketches of the change between the models in two folders."""
    return sketch_changes(load_file(f"{start}/model.safetensors"), load_file(f"{end}/model.safetensors"))


def assert_same_changes(ours, theirs):
    assert sorted(ours) == sorted(theirs)
    assert any(change.any() for change in theirs.values()), "nothing was trained"
    for name, change in theirs.items():
        assert np.linalg.norm(ours[name] - change) <= TOLERANCE * np.linalg.norm(change), name
