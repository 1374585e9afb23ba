"""Reads runs with MLflow's own client: an experiment's name on each line in, its runs as JSON out."""

import json
import os
import sys
import tempfile

from mlflow import MlflowClient, set_tracking_uri

set_tracking_uri(sys.argv[1])
client = MlflowClient()


def describe(run):
    run_id = run.info.run_id
    histories = {key: client.get_metric_history(run_id, key) for key in run.data.metrics}
    return {
        "id": run_id,
        "name": run.info.run_name,
        "status": run.info.status,
        "params": run.data.params,
        "tags": run.data.tags,
        "metrics": {key: [(point.step, point.value) for point in points] for key, points in histories.items()},
        "tables": {
            entry["path"]: client.load_table(run.info.experiment_id, entry["path"], [run_id]).to_dict("list")
            for entry in json.loads(run.data.tags.get("mlflow.loggedArtifacts", "[]"))
        },
        "artifacts": client.list_artifacts(run_id)
        and client.download_artifacts(run_id, "", tempfile.mkdtemp(dir=os.getcwd())),
    }


for line in sys.stdin:
    experiment = client.get_experiment_by_name(json.loads(line))
    print(json.dumps([describe(run) for run in client.search_runs([experiment.experiment_id])]), flush=True)
