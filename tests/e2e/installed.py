"""What a stranger does first with an installation, for test_install.py and `./run check install`."""

import json
import subprocess

from toolchain import build_and_test, call


def train_example_offline(program, folder):
    """In an empty folder, with no variable but HOME. Returns the output."""
    folder.mkdir()
    command = [program, "--plugin", "libwandb.so"]
    env = {"HOME": str(folder), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    (run,) = (folder / "runs").iterdir()
    assert json.loads((run / "eval_results.json").read_text())["eval_accuracy"] > 0.9
    (log,) = run.glob("wandb/offline-run-*/run-*.wandb")
    assert log.read_bytes().startswith(b":W&B") and b"eval/accuracy" in log.read_bytes()
    return done.stdout


def write_and_check_plugin(prefix, folder):
    program = prefix / "bin/trainhost"
    call(program, "new-plugin", "mine", "--lang", "c", cwd=folder)
    build_and_test(folder / "mine", folder / "mine/build")
    assert f"trainhost_DIR:PATH={prefix}/lib" in (folder / "mine/build/CMakeCache.txt").read_text()
    call(program, "check-plugin", folder / "mine/build/libmine.so")
