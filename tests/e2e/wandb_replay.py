"""Logs a finished run through the real W&B client, with the calls that Trainer's callback makes."""

import json
import sys
from pathlib import Path

import wandb

out = Path(sys.argv[1])
# Without these the client looks at the machine it runs on, and at that machine's cloud.
quiet = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True, "disable_git": True}
settings = wandb.Settings(console="off", **quiet)
run = wandb.init(config=json.loads(sys.argv[2]), resume="allow", settings=settings)
run.define_metric("train/global_step")
run.define_metric("*", step_metric="train/global_step", step_sync=True)
history = json.loads((out / "trainer_state.json").read_text())["log_history"]
# The closing evaluation comes after that file is written, and repeats the last step's.
history += [dict(record) for record in history if "eval_loss" in record][-1:]
for record in history:
    row = {"train/global_step": record.pop("step")}
    for name, value in record.items():
        if name.startswith("train_") or name == "total_flos":
            run.summary[name] = value
        else:
            row[name.replace("_", "/", 1) if name.startswith("eval_") else f"train/{name}"] = value
    run.log(row)
artifact = wandb.Artifact(f"model-{run.name}", type="model", metadata={"final_model": True})
for name in ("config.json", "model.safetensors"):
    artifact.add_file(out / name)
run.log_artifact(artifact, aliases=["final_model"])
run.finish()
