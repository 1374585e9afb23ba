"""push_to_hub, against a loopback server that huggingface_hub's own client also pushes to."""

import base64
import hashlib
import json
import subprocess
import sys

import pytest
from harness import TINY_LM
from recording_server import RecordingServer, Reply

TOKEN = "hf_not_a_real_token"
RUN = TINY_LM | {"max_steps": 2, "save_steps": 1, "push_to_hub": True, "hub_model_id": "tuned", "do_eval": True}
REAL_CLIENT = """
import sys, huggingface_hub as hub
hub.create_repo("me/tuned", private=True)
hub.upload_folder(repo_id="me/tuned", folder_path=sys.argv[1], allow_patterns=sys.argv[2:])
"""


class FakeHub:
    """Files over `part_size` go in parts."""

    def __init__(self, part_size=10**9):
        self.part_size, self.visibility, self.blobs, self.parts, self.commits = part_size, {}, {}, {}, []

    @staticmethod
    def env(server):
        return {"HF_ENDPOINT": server.url, "HF_TOKEN": TOKEN}

    def __call__(self, request):
        self.url, path = f"http://{request.headers['host']}", request.path
        if request.method == "PUT":
            assert "authorization" not in request.headers
            etag = hashlib.md5(request.body).hexdigest()
            if path.startswith("/part/"):
                self.parts[etag] = request.body
            else:
                self.blobs[path.removeprefix("/blob/")] = request.body
            return Reply(headers={"ETag": etag})
        if path == "/complete":
            self.blobs[request.json["oid"]] = b"".join(self.parts[each["etag"]] for each in request.json["parts"])
            return Reply()
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Reply({"error": "Invalid credentials"}, 401)
        if path == "/api/repos/create":
            name = f"{request.json['organization']}/{request.json['name']}"
            status = 409 if name in self.visibility else 200
            self.visibility.setdefault(name, request.json["visibility"])
            return Reply({"url": f"{self.url}/{name}"}, status)
        if "/preupload/" in path:
            files = request.json["files"]
            modes = ["lfs" if each["path"].endswith(".safetensors") else "regular" for each in files]
            answers = zip(files, modes, strict=True)
            return Reply({"files": [{"path": f["path"], "uploadMode": m, "shouldIgnore": False} for f, m in answers]})
        if path.endswith(".git/info/lfs/objects/batch"):
            return Reply({"objects": [each | self.plan(**each) for each in request.json["objects"]]})
        if path == "/verify":
            assert hashlib.sha256(self.blobs[request.json["oid"]]).hexdigest() == request.json["oid"]
        if "/commit/" in path:
            self.commit(path, [json.loads(line) for line in request.body.splitlines()])
            return Reply({"commitUrl": f"{self.url}/me/tuned/commit/{'a' * 40}", "commitOid": "a" * 40})
        return Reply({"name": "me"})

    def plan(self, oid, size):
        if oid in self.blobs:
            return {}
        upload = {"href": f"{self.url}/blob/{oid}"}
        if size > self.part_size:
            parts = {str(n + 1): f"{self.url}/part/{n}" for n in range(-(-size // self.part_size))}
            upload = {"href": f"{self.url}/complete", "header": {"chunk_size": str(self.part_size), **parts}}
        return {"actions": {"upload": upload, "verify": {"href": f"{self.url}/verify"}}}

    def commit(self, path, lines):
        assert lines[0]["key"] == "header"
        files = {}
        for line in lines[1:]:
            value = line["value"]
            files[value["path"]] = self.blobs[value["oid"]] if "oid" in value else base64.b64decode(value["content"])
        self.commits.append((path, files))


@pytest.mark.parametrize("part_size", [10**9, 9000], ids=["whole", "in parts"])
def test_it_pushes_what_the_real_client_does(trainhost, part_size):
    ours, theirs = FakeHub(part_size), FakeHub(part_size)
    with RecordingServer(ours).open() as server:
        result = trainhost.run(RUN, env=FakeHub.env(server))
    ((path, files),) = ours.commits
    card = files.pop("README.md").decode()
    assert sorted(files) == ["config.json", "model.safetensors"]
    assert "| eval_loss |" in card and str(trainhost.folder.parent) not in card and "/tests/" not in card
    assert not [file for file in result.out.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()]

    with RecordingServer(theirs).open() as server:
        env = trainhost.env | FakeHub.env(server) | server.as_only_proxy() | {"HF_HUB_OFFLINE": "0"}
        env |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        subprocess.run([sys.executable, "-c", REAL_CLIENT, result.out, *files], env=env, check=True)
    assert theirs.commits == [(path, files)]
    assert ours.visibility == theirs.visibility == {"me/tuned": "private"}


def test_an_adapter_in_public_on_a_branch_with_the_token_of_the_run_file(trainhost):
    from huggingface_hub import ModelCard

    hub = FakeHub()
    settings = {"hub_token": TOKEN, "hub_private_repo": False, "hub_revision": "v/2", "hub_model_id": "acme/x"}
    with RecordingServer(hub).open() as server:
        result = trainhost.run(RUN | settings, use_peft=True, env={"HF_ENDPOINT": server.url})
    ((path, files),) = hub.commits
    assert (path, hub.visibility) == ("/api/models/acme/x/commit/v%2F2", {"acme/x": "public"})
    assert sorted(files) == ["README.md", "adapter_config.json", "adapter_model.safetensors"]
    assert ModelCard(files["README.md"].decode()).data.library_name == "peft"
    assert TOKEN not in (result.out / "train.log").read_text()


def test_a_wrong_token_stops_the_run_before_it_trains_and_a_failed_push_can_be_repeated(trainhost):
    hub = FakeHub()
    with RecordingServer(hub).open() as server:
        env = FakeHub.env(server)
        assert "no token for the Hub" in trainhost.run(RUN, env=env | {"HF_TOKEN": None}, code=2).text
        refused = trainhost.run(RUN, env=env | {"HF_TOKEN": "hf_wrong"}, code=2)
        assert "Use a token that may write" in refused.text and refused.checkpoints == []
        server.fault = lambda request: Reply(status=400) if "/commit/" in request.path else None
        assert "trainhost flush pushes it" in trainhost.run(RUN, env=env, code=1).text
        server.fault = lambda request: None
        trainhost.command("flush", "out.json", env=env)
    assert hub.commits[0][1]["model.safetensors"] == refused.weights
