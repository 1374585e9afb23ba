"""What the fixture media_probe logs."""

import functools
import json
import subprocess

from harness import SERVICES, fixture_plugin

MEDIA = ("--plugin", fixture_plugin("media_probe"))
STEPS = [3, 6, 9, 12]  # of tracker_runs.tracked
ODD_NAME = "../%41+#é"
IMAGES = {"grey": "L", "pictures/rgb": "RGB", ODD_NAME: "RGBA"}
NAMES = ["samples/0", *IMAGES, "scores"]

DECODE = """
import io, json, sys, PIL.Image
image = PIL.Image.open(io.BytesIO(sys.stdin.buffer.read()))
print(json.dumps([image.mode, *image.size, list(image.tobytes())]))
"""


def text(step):
    return f'{step}: <b>*not*</b> &amp; [a](b) "é"\n```\n  x\x1b[2J\u202e\n```'


def table(step):
    return {"columns": ["a|b", "<n>"], "data": [['x, "y"\n_z_', step], ["</td>", 0.5], ["", "Infinity"]]}


def image(name, step):
    mode = IMAGES[name]
    return [mode, 3, 2, [(10 * i + step) % 256 for i in range(6 * len(mode))]]


@functools.cache
def decoded(png):
    """As `image` gives it, by Pillow."""
    done = subprocess.run([SERVICES / "python", "-c", DECODE], input=png, capture_output=True, check=True)
    return json.loads(done.stdout)
