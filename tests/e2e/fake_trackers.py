"""Stand-ins for the hosted services, which cannot run here. Their real clients accept these answers."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field

from recording_server import Reply

KEY = "0123456789secret0123456789secret01234567"


def md5_base64(data):
    return base64.b64encode(hashlib.md5(data).digest()).decode()


def operation_name(request):
    named = re.search(r"(?:query|mutation)\s+(\w+)", request.json["query"])
    return named[1] if named else ""


@dataclass
class WandbRun:
    fields: dict = field(default_factory=dict)  # the latest value of each UpsertBucket variable
    lines: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    exit_codes: list = field(default_factory=list)
    preempted: bool = False

    @property
    def rows(self):
        return [json.loads(line) for line in self.lines]

    @property
    def config(self):
        return {key: entry["value"] for key, entry in json.loads(self.fields.get("config", "{}")).items()}

    @property
    def x_axes(self):
        metrics = self.config["_wandb"]["m"]
        return {each["1"]: metrics[each["5"] - 1]["1"] for each in metrics if "5" in each and "1" in each}


class FakeWandb:
    def __init__(self):
        self.runs, self.artifacts, self.uploads = {}, [], {}
        self.overwritten = 0  # history lines replaced by different ones
        self.announced, self.parts, self.joined = None, [], []  # of a multipart upload

    @staticmethod
    def env(server):
        return {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": KEY}

    @property
    def run(self):
        (only,) = self.runs.values()
        return only

    def losses(self):
        rows = (row for run in self.runs.values() for row in run.rows)
        return [(row["train/global_step"], row["train/loss"]) for row in rows if "train/loss" in row]

    def media(self):
        """The step, name, entry and file of each, after checking its digest."""
        found = []
        for row in self.run.rows:
            for name, entry in row.items():
                if isinstance(entry, dict) and "path" in entry:
                    data = self.uploads[f"/upload/run/{entry['path']}"]
                    assert (hashlib.sha256(data).hexdigest(), len(data)) == (entry["sha256"], entry["size"])
                    found.append((row.get("train/global_step"), name, entry, data))
        return found

    def media_steps(self):
        return [step for step, *_ in self.media()]

    def files_of(self, artifact):
        """A committed artifact's files, by name, after checking every digest."""
        assert artifact["committed"]
        listing = self.uploads[f"/upload/manifest/{artifact['id']}"]
        assert md5_base64(listing) == artifact["manifest_digest"]
        contents = json.loads(listing)["contents"]
        lines = "".join(f"{name}:{contents[name]['digest']}\n" for name in sorted(contents))
        assert hashlib.md5(f"wandb-artifact-manifest-v1\n{lines}".encode()).hexdigest() == artifact["digest"]
        files = {name: self.uploads[self._blob(entry["digest"])] for name, entry in contents.items()}
        for name, data in files.items():
            assert (md5_base64(data), len(data)) == (contents[name]["digest"], contents[name]["size"])
        return files

    def __call__(self, request):
        self.url = f"http://{request.headers['host']}"
        if request.method == "GET" and request.path in self.uploads:
            return Reply(self.uploads[request.path])
        if request.method == "PUT" and "/part/" in request.path:
            return self._take_part(request)
        if request.method == "PUT":
            assert request.headers["x-upload"] == "a:b"
            self.uploads[request.path] = request.body
            return Reply()
        if request.headers.get("authorization") != "Basic " + base64.b64encode(f"api:{KEY}".encode()).decode():
            return Reply({"errors": [{"message": "not logged in"}]}, 401)
        if request.path == "/graphql":
            name = operation_name(request)
            return Reply({"data": getattr(self, name, self.Viewer)(request.json.get("variables") or {})})
        _, _, _, _, run_id, last = request.path.split("/")
        assert last == "file_stream"
        self._stream(self.runs[run_id], request.json)
        return Reply({"exitcode": None, "limits": {}})

    def _take_part(self, request):
        """Keeps only its size and what is not zero, and frees the rest."""
        number, md5 = int(request.path.rsplit("/", 1)[1]), hashlib.md5(request.body).digest()
        assert self.announced["uploadPartsInput"][number - 1] == {"partNumber": number, "hexMD5": md5.hex()}
        assert request.headers["content-md5"] == base64.b64encode(md5).decode()
        assert "x-upload" not in request.headers
        self.parts.append((len(request.body), (request.body[:8] + request.body[-8:]).strip(b"\0")))
        request.body = b""
        return Reply(headers={"ETag": f'"tag-{number}"'})

    def _stream(self, run, body):
        files = body.get("files", {})
        if chunk := files.get("wandb-history.jsonl"):
            start, lines = chunk["offset"], chunk["content"]
            assert start <= len(run.lines), "a gap in the history"
            self.overwritten += sum(old != new for old, new in zip(run.lines[start:], lines, strict=False))
            run.lines[start : start + len(lines)] = lines
        if chunk := files.get("wandb-summary.json"):
            run.summary = json.loads(chunk["content"][-1])
        run.preempted |= body.get("preempting", False)
        if body.get("complete"):
            run.exit_codes.append(body["exitcode"])

    @staticmethod
    def _blob(md5):
        return "/upload/blob/" + base64.b64decode(md5).hex()

    def _target(self, path):
        return {"uploadUrl": self.url + path, "uploadHeaders": ["X-Upload:a:b"]}

    def Viewer(self, _):
        """Also answers the real client's other questions about the server."""
        viewer = {"id": "v", "entity": "me", "username": "me", "flags": "{}", "teams": {"edges": []}}
        return {"viewer": viewer, "serverInfo": {"features": [], "cliVersionInfo": {"max_cli_version": "0.25.1"}}}

    def ProbeServerCapabilities(self, _):
        return {"MutationType": {"fields": [{"name": "createRunFiles"}]}}

    def ArtifactByID(self, variables):
        sent = self.artifacts[int(variables["id"])]
        project = {"name": sent["projectName"], "entity": {"name": sent["entityName"]}}
        artifact = dict.fromkeys(("description", "metadata", "historyStep", "commitHash", "updatedAt"))
        artifact |= {
            "id": sent["id"],
            "artifactSequence": {"name": sent["artifactCollectionName"], "project": project},
            "versionIndex": 0,
            "artifactType": {"name": sent["artifactTypeName"]},
            "ttlDurationSeconds": -2,
            "ttlIsInherited": False,
            "tags": [],
            "state": "COMMITTED",
            "size": 0,
            "digest": sent["digest"],
            "fileCount": 1,
            "createdAt": "2026-01-01T00:00:00",
        }
        return {"artifact": artifact}

    def FetchArtifactManifest(self, variables):
        file = {"directUrl": f"{self.url}/upload/manifest/{variables['id']}"}
        return {"artifact": {"currentManifest": {"file": file}}}

    def ArtifactType(self, _):
        return {"project": None}

    def InputFields(self, _):
        return {"TypeInfo": {"inputFields": [{"name": "aliases"}]}}

    def RunResumeStatus(self, variables):
        if (run := self.runs.get(variables["name"])) is None:
            return {"model": None}
        bucket = {
            "id": "storage-" + variables["name"],
            "name": variables["name"],
            "config": run.fields["config"],
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.lines),
            "eventsLineCount": 0,
            "logLineCount": 0,
            "historyTail": json.dumps(run.lines[-1:]),
            "eventsTail": "[]",
            "tags": run.fields.get("tags", []),
            "wandbConfig": json.dumps({key: value for key, value in run.config["_wandb"].items() if key == "t"}),
        }
        return {"model": {"bucket": bucket}}

    def UpsertBucket(self, variables):
        run_id = variables.get("name") or variables["id"].removeprefix("storage-")
        run = self.runs.setdefault(run_id, WandbRun())
        run.fields |= {key: value for key, value in variables.items() if value is not None}
        entity = {"id": "e", "name": run.fields.get("entity") or "me"}
        bucket = {
            "id": "storage-" + run_id,
            "name": run_id,
            "displayName": run.fields.get("displayName", "made-up"),
            "historyLineCount": len(run.lines),
            "project": {"id": "p", "name": run.fields["project"], "entity": entity},
        }
        return {"upsertBucket": {"bucket": bucket, "inserted": True}}

    def CreateRunFiles(self, variables):
        files = [{"name": name, "uploadUrl": f"{self.url}/upload/run/{name}"} for name in variables["files"]]
        return {"createRunFiles": {"runID": "r", "uploadHeaders": ["X-Upload:a:b"], "files": files}}

    def CreateArtifact(self, variables):
        # An id must be Base64.
        self.artifacts.append(variables["input"] | {"id": f"{len(self.artifacts):04}", "committed": False})
        sequence = {"latestArtifact": None}
        artifact = {"id": self.artifacts[-1]["id"], "state": "PENDING", "artifactSequence": sequence}
        return {"createArtifact": {"artifact": artifact}}

    def CreateArtifactManifest(self, variables):
        self.artifacts[int(variables["artifactID"])]["manifest_digest"] = variables["digest"]
        target = self._target(f"/upload/manifest/{variables['artifactID']}")
        return {"createArtifactManifest": {"artifactManifest": {"id": "m", "file": target}}}

    def CreateArtifactFiles(self, variables):
        edges = []
        for file in variables["artifactFiles"]:
            path = self._blob(file["md5"])
            target = {"uploadUrl": None, "uploadHeaders": []} if path in self.uploads else self._target(path)
            if parts := file.get("uploadPartsInput"):
                self.announced = file
                numbers = [part["partNumber"] for part in parts]
                urls = [{"partNumber": each, "uploadUrl": f"{self.url}/upload/part/{each}"} for each in numbers]
                target |= {
                    "storagePath": file["name"],
                    "uploadMultipartUrls": {"uploadID": "u", "uploadUrlParts": urls},
                }
            edges.append({"node": target | {"artifact": {"id": file["artifactID"]}}})
        return {"createArtifactFiles": {"files": {"edges": edges}}}

    def CompleteMultipartUploadArtifact(self, variables):
        numbers = [part["partNumber"] for part in self.announced["uploadPartsInput"]]
        assert variables["completedParts"] == [{"partNumber": each, "hexMD5": f'"tag-{each}"'} for each in numbers]
        assert (variables["completeMultipartAction"], variables["uploadID"]) == ("Complete", "u")
        assert variables["artifactID"] == self.announced["artifactID"]
        self.joined.append(variables["storagePath"])
        return {"completeMultipartUploadArtifact": {"digest": "d"}}

    def CommitArtifact(self, variables):
        artifact = self.artifacts[int(variables["artifactID"])]
        artifact["committed"] = True
        return {"commitArtifact": {"artifact": {"id": artifact["id"], "digest": artifact["digest"]}}}


class FakeComet:
    def __init__(self):
        self.created = {}  # experiment key -> the request that made it
        self.calls = defaultdict(list)  # last part of the path -> bodies
        self.uploads = []  # requests

    @staticmethod
    def env(server):
        return {"COMET_URL_OVERRIDE": server.url + "/clientlib/", "COMET_API_KEY": KEY}

    def values(self, kind):
        return [value for body in self.calls[kind] for value in body["values"]]

    def losses(self):
        return [
            (each["step"], each["metricValue"]) for each in self.values("metric") if each["metricName"] == "train/loss"
        ]

    def media_steps(self):
        return [int(request.query["step"]) for request in self.uploads]

    def __call__(self, request):
        if request.headers.get("authorization", "").split("*")[0] != KEY:
            return Reply({"sdk_error_code": 90212}, 401)
        if request.method == "GET" or "/notification/" in request.path:
            return Reply({"version": "4.9.0"} if request.path.endswith("/ver") else {})
        if request.path.endswith("/upload"):
            self.uploads.append(request)
            return Reply()
        body = request.json
        self.calls[request.path.rsplit("/", 1)[1]].append(body)
        if request.path == "/clientlib/logger/add/run":
            if body["experimentKey"] in self.created and not body["getOrCreateEnabled"]:
                return Reply({"sdk_error_code": 90999, "msg": "it exists"}, 400)
            self.created.setdefault(body["experimentKey"], body)
        elif request.path == "/clientlib/logger/get/run" and body["previousExperiment"] not in self.created:
            return Reply({"msg": "no such experiment"}, 400)
        if request.path.endswith("/run"):
            page = f"http://{request.headers['host']}/me/general/"
            return Reply({"runId": "run-1", "project_id": "project-1", "focusUrl": page})
        return Reply({"is_alive_beat_duration_millis": 10000, "gpu_monitor_interval_millis": 60000})


class FakeMlflow:
    """For faults only: test_mlflow.py talks to the real server."""

    def __init__(self):
        self.runs, self.points = [], {}

    @staticmethod
    def env(server):
        return {"MLFLOW_TRACKING_URI": server.url, "MLFLOW_TRACKING_TOKEN": KEY}

    def losses(self):
        return [(step, value) for key, step, value, _ in self.points if key == "loss"]

    def __call__(self, request):
        call = request.path.removeprefix("/api/2.0/mlflow/")
        if call == "experiments/get":
            return Reply({"experiment": {"experiment_id": "0", "lifecycle_stage": "active"}})
        if call == "runs/create":
            info = {"run_id": str(len(self.runs)), "status": "RUNNING"}
            self.runs.append({"info": info, "tag": request.json["tags"][0]["value"]})
            return Reply({"run": self.runs[-1]})
        if call == "runs/get":
            return Reply({"run": self.runs[int(request.target.rsplit("=", 1)[1])]})
        if call == "runs/search":
            return Reply({"runs": [run for run in self.runs if run["tag"] in request.json["filter"]]})
        for point in request.json.get("metrics", []):  # like the server, it keeps an identical point once
            self.points[point["key"], point["step"], point["value"], point["timestamp"]] = None
        return Reply()
