"""Hub ids, against a loopback server that answers as the Hub does, and beside huggingface_hub."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from harness import REFERENCE, TINY_LM

MODEL = REFERENCE / "models/tiny-gpt2"
WEIGHTS = (MODEL / "model.safetensors").read_bytes()
FILES = {"config.json": (MODEL / "config.json").read_bytes(), "model.safetensors": WEIGHTS, "other.h5": b"unwanted"}
FIRST, SECOND = "a" * 40, "b" * 40
TOKEN = "hf_not_a_real_token"
RUN = TINY_LM | {"model_name_or_path": "acme/tiny", "max_steps": 1, "save_strategy": "no", "overwrite_output_dir": True}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers))
        status, headers, body = self.server.answer(self)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, address, answer):
        super().__init__((address, 0), Handler)
        self.answer, self.seen, self.url = answer, [], f"http://{address}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Hub:
    """One repository, acme/tiny, whose large files are on a second server."""

    def __init__(self):
        self.commits, self.refs = {FIRST: dict(FILES)}, {"main": FIRST}
        self.blobs, self.cuts, self.extra_headers = {}, [], {}
        self.gated, self.honours_range, self.damages = False, True, False
        self.site, self.cdn = Server("127.0.0.1", self.resolve), Server("127.0.0.2", self.send_blob)

    def list_folder(self, path):
        commit, _, folder = path.partition("/")
        names = [name for name in self.commits[commit] if name.startswith(f"{folder}/")]
        if not names:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        return 200, {}, json.dumps([{"type": "file", "path": name} for name in names]).encode()

    def resolve(self, request):
        if request.path.startswith(tree := "/api/models/acme/tiny/tree/"):
            return self.list_folder(request.path.removeprefix(tree))
        repository, _, rest = request.path.partition("/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        if repository == "/tiny":
            return 307, {"Location": "/acme" + request.path}, b""
        if repository != "/acme/tiny":
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if self.gated and request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        headers = {"X-Repo-Commit": commit}
        if (content := self.commits[commit].get(name)) is None:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        if not name.endswith(".safetensors"):
            etag = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            return 200, headers | {"ETag": f'W/"{etag}"'} | self.extra_headers, content
        etag = hashlib.sha256(content).hexdigest()
        self.blobs[f"/{etag}"] = content
        linked = {"X-Linked-Etag": f'"{etag}"', "X-Linked-Size": len(content), "Location": f"{self.cdn.url}/{etag}"}
        return 302, headers | linked, b""

    def send_blob(self, request):
        content = self.blobs[request.path]
        start = int(request.headers.get("Range", "bytes=0-")[6:-1]) if self.honours_range else 0
        body = content[start:-1] + b"?" if self.damages else content[start:]
        sent = body[: self.cuts.pop(0)] if self.cuts else body
        return 206 if start else 200, {"Content-Length": len(body)}, sent

    @property
    def downloads(self):
        return [path for method, path, _ in self.site.seen if method == "GET"]

    @property
    def env(self):
        return {"HF_ENDPOINT": self.site.url, "HF_HUB_OFFLINE": None}


@pytest.fixture
def hub():
    hub = Hub()
    yield hub
    hub.site.close()
    hub.cdn.close()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "home/.cache/huggingface/hub"


def cached_weights(cache, commit=FIRST):
    return (cache / "models--acme--tiny/snapshots" / commit / "model.safetensors").read_bytes()


def test_a_model_is_downloaded_once_and_huggingface_hub_finds_it(trainhost, hub, cache):
    from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, scan_cache_dir, try_to_load_from_cache

    local = trainhost.run(RUN, model_name_or_path=str(MODEL)).weights
    downloaded = trainhost.run(RUN, env=hub.env)
    assert downloaded.weights == local
    commit = (cache / "models--acme--tiny/refs/main").read_text()
    assert f"# Hub: model_name_or_path acme/tiny at commit {commit}\n" in (downloaded.out / "train.log").read_text()
    assert [path.rsplit("/", 1)[1] for path in hub.downloads] == ["config.json", "model.safetensors"]

    hub.site.seen.clear()
    trainhost.run(RUN, env=hub.env)
    assert {request[:2] for request in hub.site.seen} == {("HEAD", "/acme/tiny/resolve/main/config.json")}

    with open(hf_hub_download("acme/tiny", "model.safetensors", cache_dir=cache, local_files_only=True), "rb") as file:
        assert file.read() == WEIGHTS
    assert try_to_load_from_cache("acme/tiny", "tokenizer.json", cache_dir=cache) is _CACHED_NO_EXIST
    scan = scan_cache_dir(cache)
    assert not scan.warnings
    assert [(repo.repo_id, repo.nb_files, list(repo.refs)) for repo in scan.repos] == [("acme/tiny", 2, ["main"])]


def test_what_huggingface_hub_downloaded_is_used(trainhost, hub, tmp_path):
    from huggingface_hub import hf_hub_download

    for name in ("config.json", "model.safetensors"):
        hf_hub_download("acme/tiny", name, cache_dir=tmp_path / "hf/hub", endpoint=hub.site.url, token=False)
    hub.site.seen.clear()
    trainhost.run(RUN, env=hub.env | {"HF_HUB_OFFLINE": "1", "HF_HOME": tmp_path / "hf"})
    assert not hub.site.seen
    trainhost.run(RUN, env=hub.env, cache_dir=str(tmp_path / "hf/hub"))
    assert not hub.downloads


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_nowhere_else(trainhost, hub, cache, source):
    hub.gated = True
    assert "acme/tiny is gated" in trainhost.run(RUN, env=hub.env, code=2).text
    if source == "file":
        cache.parent.mkdir(parents=True, exist_ok=True)
        (cache.parent / "token").write_text(TOKEN + "\n")
    run = trainhost.run(RUN, env=hub.env | {"HF_TOKEN": TOKEN if source == "variable" else None})
    assert [headers["Authorization"] for _, _, headers in hub.cdn.seen] == [None]
    assert TOKEN not in run.text
    assert not any(TOKEN.encode() in path.read_bytes() for path in run.out.rglob("*") if path.is_file())


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_broken_transfer_goes_on_where_it_stopped(trainhost, hub, cache, honours_range):
    hub.cuts, hub.honours_range = [1000], honours_range
    trainhost.run(RUN, env=hub.env)
    assert [headers["Range"] for _, _, headers in hub.cdn.seen] == [None, "bytes=1000-"]
    assert cached_weights(cache) == WEIGHTS


@pytest.mark.parametrize(("left", "ranges"), [(WEIGHTS[:500], ["bytes=500-"]), (b"x" * 500, ["bytes=500-", None])])
def test_what_a_killed_run_left_is_continued_if_it_is_sound(trainhost, hub, cache, left, ranges):
    blobs = cache / "models--acme--tiny/blobs"
    blobs.mkdir(parents=True)
    (blobs / f"{hashlib.sha256(WEIGHTS).hexdigest()}.incomplete").write_bytes(left)
    trainhost.run(RUN, env=hub.env)
    assert [headers["Range"] for _, _, headers in hub.cdn.seen] == ranges
    assert cached_weights(cache) == WEIGHTS


def test_a_failed_update_leaves_the_older_snapshot_in_use(trainhost, hub, cache):
    trainhost.run(RUN, env=hub.env)
    hub.commits[SECOND] = FILES | {"model.safetensors": WEIGHTS[:-4] + bytes(4)}
    hub.refs["main"], hub.damages = SECOND, True
    failed = trainhost.run(RUN, env=hub.env, code=None)
    assert failed.code != 0
    assert "wrong size or hash" in failed.text
    assert (cache / "models--acme--tiny/refs/main").read_text() == FIRST
    hub.damages = False
    trainhost.run(RUN, env=hub.env)
    assert (cache / "models--acme--tiny/refs/main").read_text() == SECOND


def test_revisions_renamed_repositories_and_shards(trainhost, hub, cache):
    header = json.loads(WEIGHTS[8 : 8 + int.from_bytes(WEIGHTS[:8], "little")])
    index = {"weight_map": {name: "part 1.safetensors" for name in header if name != "__metadata__"}}
    shards = {"model.safetensors.index.json": json.dumps(index).encode(), "part 1.safetensors": WEIGHTS}
    hub.commits[SECOND], hub.refs["refs/pr/1"] = {"config.json": FILES["config.json"]} | shards, SECOND
    trainhost.run(RUN, env=hub.env, model_name_or_path="tiny", model_revision="refs/pr/1")
    assert (cache / "models--tiny/refs/refs/pr/1").read_text() == SECOND
    hub.site.seen.clear()
    trainhost.run(RUN, env=hub.env, model_name_or_path="tiny", model_revision=SECOND)
    assert not hub.site.seen


def test_a_config_alone_needs_no_weights(trainhost, hub):
    trainhost.run({key: RUN[key] for key in RUN if key != "model_name_or_path"}, config_name="acme/tiny", env=hub.env)
    assert not hub.cdn.seen


def test_the_cache_serves_while_the_hub_is_down(trainhost, hub, cache):
    trainhost.run(RUN, env=hub.env)
    hub.site.answer = lambda request: (503, {}, b"")
    assert "using the cached copy" in trainhost.run(RUN, env=hub.env).text
    shutil.rmtree(cache / "models--acme--tiny/blobs")
    assert "the Hub cannot be reached" in trainhost.run(RUN, env=hub.env, code=2).text


@pytest.mark.parametrize(("status", "headers"), [(401, {}), (403, {"X-Error-Code": "GatedRepo"})])
def test_the_cache_serves_when_the_token_no_longer_does(trainhost, hub, status, headers):
    weights = trainhost.run(RUN, env=hub.env).weights
    hub.site.answer = lambda request: (status, headers, b"")
    again = trainhost.run(RUN, env=hub.env, out="again")
    assert "using the cached copy" in again.text
    assert again.weights == weights


def test_a_rate_limit_is_waited_out_unless_the_cache_can_serve(trainhost, hub):
    def limited(seconds):
        return 429, {"RateLimit": f'"resolvers";r=0;t={seconds}'}, b""

    hub.site.answer = lambda request: limited(1) if len(hub.site.seen) == 1 else hub.resolve(request)
    assert "waiting 1 s, as the Hub asks" in trainhost.run(RUN, env=hub.env).text
    hub.site.seen.clear()
    hub.site.answer = lambda request: limited(3600)
    assert "using the cached copy" in trainhost.run(RUN, env=hub.env).text
    assert len(hub.site.seen) == 1


def test_further_chat_templates_come_with_the_tokenizer(trainhost, hub, cache):
    folder = "additional_chat_templates"
    hub.commits[FIRST]["tokenizer_config.json"] = b"{}"
    trainhost.run(RUN, env=hub.env)
    hub.site.seen.clear()
    trainhost.run(RUN, env=hub.env, model_revision=FIRST)
    assert not hub.site.seen  # it is remembered that there are none

    templates = {f"{folder}/tool use.jinja": b"{{ tools }}", f"{folder}/notes.txt": b"", f"{folder}/../up.jinja": b""}
    hub.commits[SECOND], hub.refs["main"] = hub.commits[FIRST] | templates, SECOND
    trainhost.run(RUN, env=hub.env)
    fetched = cache / "models--acme--tiny/snapshots" / SECOND / folder
    assert {path.name: path.read_bytes() for path in fetched.iterdir()} == {"tool use.jinja": b"{{ tools }}"}


def test_runs_that_start_together_download_once(trainhost, hub):
    for process in [trainhost.start(RUN, out=out, env=hub.env) for out in ("one", "two")]:
        trainhost.finish(process)
    assert len(hub.cdn.seen) == 1


def test_each_refusal_names_its_cause(trainhost, hub):
    def refusal(env=None, **settings):
        return trainhost.run(RUN, env=hub.env | (env or {}), code=2, **settings).text

    assert "for a private model, set HF_TOKEN" in refusal(model_name_or_path="acme/typo")
    assert 'no revision "v9"' in refusal(model_revision="v9")
    assert "no branch, tag or commit" in refusal(model_revision="../up")
    assert "HF_HUB_OFFLINE forbids" in refusal({"HF_HUB_OFFLINE": "1"})
    del hub.commits[FIRST]["model.safetensors"]
    assert "no weights in safetensors" in refusal()
    hub.commits[SECOND] = hub.commits[FIRST] | {"model.safetensors.index.json": b'{"weight_map": {"a": "../a"}}'}
    assert "must name files inside" in refusal(model_revision=SECOND)


@pytest.mark.parametrize("header", ["ETag", "X-Repo-Commit"])
def test_a_header_that_is_no_plain_name_creates_no_file(trainhost, hub, cache, header):
    hub.extra_headers = {header: "../stray"}
    assert "without the Hub's commit and etag" in trainhost.run(RUN, env=hub.env, code=None).text
    assert not cache.exists()
