#!/usr/bin/env python3
"""Records the real comet_ml client on loopback, and compares it with the recording that the tests use.

comet_ml is on PyPI only, so it gets its own environment in .envs/comet. With --update, the recording is rewritten.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from comet_facts import RECORDING, SETTINGS, histogram_of, shapes
from fake_trackers import FakeComet
from recording_server import RecordingServer

VERSION = "3.59.1"
ENVIRONMENT = Path(__file__).resolve().parents[2] / ".envs/comet"
# The calls that Trainer's CometCallback makes, and media. The first attempt fails, and the second resumes it.
CLIENT = """
import io
import sys

def allow_only_loopback(event, arguments):
    host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0] if event == "socket.connect" else None
    if host not in (None, "127.0.0.1"):
        print("LEFT LOOPBACK:", host, file=sys.stderr)
        raise OSError("this recording stays on loopback")

sys.addaudithook(allow_only_loopback)
import comet_ml

# No setting stops the client from asking the clouds' metadata services where it runs.
comet_ml.experiment.get_env_cloud_details = lambda: None
quiet = dict(log_code=False, log_env_details=False, log_git_metadata=False, log_git_patch=False)
experiment = comet_ml.start(experiment_config=comet_ml.ExperimentConfig(auto_output_logging=False, **quiet))
arguments = {"float": 0.1, "int": 3, "bool": True, "null": None, "text": "x", "list": [1], "object": {"empty": {}}}
experiment.__internal_api__log_parameters__(
    {"args": arguments}, framework="transformers", source="manual", flatten_nested=True
)
metrics = {"train/loss": 1.5, "train/count": 3, **{name: float(name) for name in ("nan", "inf", "-inf")}}
experiment.__internal_api__log_metrics__(metrics, step=3, epoch=1.5, framework="transformers")
experiment.log_text("text", step=3, metadata={"name": "samples/0"})
experiment.log_image(io.BytesIO(b"png"), name="grey", step=3)
experiment.log_table("scores.csv", [[1]], headers=["a"], step=3)
experiment.log_histogram_3d([0.25, 0.75, 0.75], name="odd/histogram", step=3)  # as tracker_probe's
if sys.argv[1] == "fail":
    raise RuntimeError("failing as asked")
"""


def record() -> dict[str, object]:
    with RecordingServer(FakeComet()).open() as server, tempfile.TemporaryDirectory() as home:
        env = FakeComet.env(server) | SETTINGS | server.as_only_proxy()
        env |= {
            "HOME": home,
            "COMET_OPTIMIZER_URL": f"{server.url}/optimizer/",
            "COMET_INTERNAL_SENTRY_DSN": server.url.replace("//", "//unused@") + "/1",
            "COMET_ERROR_TRACKING_ENABLE": "false",
            "COMET_INTERNAL_REPORTING": "false",
            "COMET_DISABLE_ANNOUNCEMENT": "true",
            "COMET_DISABLE_AUTO_LOGGING": "1",
        }
        for ending, code in (("fail", 1), ("finish", 0)):
            command = [str(ENVIRONMENT / "bin/python"), "-c", CLIENT, ending]
            done = subprocess.run(command, env=env, cwd=home, capture_output=True, text=True, timeout=300)
            if done.returncode != code or "LEFT LOOPBACK" in done.stderr:
                sys.exit(done.stderr)
    return {"comet_ml": VERSION, "requests": shapes(server.served), "histogram": histogram_of(server.served)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true")
    update = parser.parse_args().update
    if not (ENVIRONMENT / "bin/pip").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    subprocess.run([ENVIRONMENT / "bin/pip", "install", "--quiet", f"comet_ml=={VERSION}"], check=True)

    recording = record()
    if update:
        RECORDING.write_text(json.dumps(recording, indent=2) + "\n")
    elif recording != json.loads(RECORDING.read_text()):
        print(f"comet_ml no longer sends what {RECORDING} holds. Run with --update, and read the diff.")
        return 1
    print(f"comet_ml {VERSION} sends what {RECORDING.name} holds; test_comet.py compares the plugin with that.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
