"""Logs the files of media_probe's step 3 through the real W&B client."""

import json
import sys

import wandb

page, picture, table = sys.argv[1:]
# Without these the client looks at the machine it runs on, and at that machine's cloud.
quiet = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True, "disable_git": True}
run = wandb.init(project="media", settings=wandb.Settings(console="off", **quiet))
run.log(
    {
        "samples/0": wandb.Html(page, inject=False),
        "grey": wandb.Image(picture),
        "scores": wandb.Table(**json.loads(table), allow_mixed_types=True),
    }
)
run.finish()
