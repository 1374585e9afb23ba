"""What we compare of Comet requests. tests/checks/comet.py keeps the real client's in comet_client.json."""

import json
from pathlib import Path

RECORDING = Path(__file__).with_name("comet_client.json")
SETTINGS = {
    "COMET_PROJECT_NAME": "digits",
    "COMET_WORKSPACE": "team",
    "COMET_EXPERIMENT_KEY": "e" * 32,
    "COMET_START_EXPERIMENT_NAME": "first",
    "COMET_START_EXPERIMENT_TAGS": "a,b",
}
# Their values are compared as they are; of the other fields, only the type.
LITERAL = {
    *("experimentKey", "previousExperiment", "projectName", "teamName", "libVersion", "addedTags", "apiKey"),
    *("runId", "projectId", "offline", "getOrCreateEnabled", "is_alive", "isAlive", "hasCrashed", "key", "source"),
    *("experimentId", "type", "extension", "overwrite", "figCounter"),
}


def describe(name, value):
    if name in LITERAL or value in ("NaN", "Infinity", "-Infinity"):
        return f"{name} = {value!r}"
    if name.endswith("timestamp"):
        return f"{name}: {len(str(value))} digits"
    return f"{name}: {type(value).__name__}"


def histogram_of(requests):
    """The file of the first histogram."""
    return next(json.loads(each.form["file"]) for each in requests if each.query.get("type") == "histogram3d")


def shapes(requests):
    """For each POST path, the distinct shapes of its bodies; a batch has one for each of its entries."""
    found = {}
    for request in requests:
        if request.method != "POST" or "/notification/" in request.path:  # the e-mail at the end
            continue
        if request.path.endswith("/upload"):
            body = request.query | {f"form.{name}": part for name, part in request.form.items()}
            body |= {name: int(body[name]) for name in ("step", "epoch") if name in body}
        else:
            body = request.json
        headers = [request.headers["content-type"].split(";")[0], f"authorization = {request.headers['authorization']}"]
        for entry in body.pop("values", [{}]):
            fields = [describe(*each) for each in body.items()] + [
                "values[]." + describe(*each) for each in entry.items()
            ]
            found.setdefault(request.path, set()).add(", ".join(headers + sorted(fields)))
    return {path: sorted(found[path]) for path in sorted(found)}
