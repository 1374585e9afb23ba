"""The uploader with a real MinIO, read back with boto3. Every run names a loopback endpoint."""

import http.client
import json
import subprocess

import pytest
from harness import SERVICES, TINY_MLP, free_port, wait_until
from recording_server import HANG, RecordingServer, Reply

KEY = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "test-secret-123"}
REGION = "eu-west-2"
SMALL = TINY_MLP | {"max_steps": 4, "save_steps": 2}
# Its optimizer state is 19 MB, which takes two parts.
LARGE = SMALL | {"model": {"type": "mlp", "hidden": [1500, 1500]}}

# boto3 lives in the services' environment. It copies a bucket to a folder, or creates it.
CLIENT = """
import boto3, json, pathlib, sys
endpoint, bucket, *folder = sys.argv[1:]
s3 = boto3.client("s3", endpoint_url=endpoint)
if not folder:
    s3.create_bucket(Bucket=bucket)
    sys.exit()
objects = s3.list_objects_v2(Bucket=bucket).get("Contents", [])
for each in objects:
    path = pathlib.Path(*folder, each["Key"])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(s3.get_object(Bucket=bucket, Key=each["Key"])["Body"].read())
unfinished = [each["Key"] for each in s3.list_multipart_uploads(Bucket=bucket).get("Uploads", [])]
print(json.dumps({"etags": {each["Key"]: each["ETag"] for each in objects}, "unfinished": unfinished}))
"""


class Minio:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.env = KEY | {"AWS_ENDPOINT_URL": self.endpoint, "AWS_DEFAULT_REGION": REGION}
        settings = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": KEY["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": KEY["AWS_SECRET_ACCESS_KEY"],
            "MINIO_SITE_REGION": REGION,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [SERVICES / "minio", "server", folder / "data", "--address", f"127.0.0.1:{self.port}", "--quiet"]
        self.process = subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def request(self, method, target, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(method, target, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.read(), reply.status, {"ETag": reply.getheader("ETag", "")})
        except ConnectionError:
            return Reply(status=503)
        finally:
            connection.close()

    def forward(self, request):
        return self.request(request.method, request.target, request.body, request.headers)

    def boto3(self, *arguments):
        env = self.env | {"HOME": str(self.folder), "AWS_EC2_METADATA_DISABLED": "true"}
        command = [SERVICES / "python", "-c", CLIENT, self.endpoint, "bucket", *arguments]
        return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout or "null")


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    try:
        wait_until(lambda: server.request("GET", "/minio/health/cluster").status == 200)
        server.boto3()
        yield server
    finally:
        server.process.terminate()
        server.process.wait()


def assert_same_files(one, other):
    assert sorted(path.name for path in one.iterdir()) == sorted(path.name for path in other.iterdir())
    assert [path.name for path in one.iterdir() if path.read_bytes() != (other / path.name).read_bytes()] == []


def test_checkpoints_arrive_byte_for_byte_and_a_new_machine_resumes(trainhost, minio):
    prefix = "runs/lr=0.1 +é&%41"
    uploader = {"to": f"s3://bucket/{prefix}", "keep": 2, "backlog": 9}
    whole = trainhost.run(LARGE, out="whole", max_steps=6, env=minio.env, plugins={"uploader": uploader})
    listing = minio.boto3(trainhost.folder / "copy")
    copy = trainhost.folder / "copy" / prefix
    assert sorted(path.name for path in copy.iterdir()) == ["checkpoint-4", "checkpoint-6", "latest.json"]
    assert json.loads((copy / "latest.json").read_text())["latest"] == "checkpoint-6"
    for name in ("checkpoint-4", "checkpoint-6"):
        assert_same_files(copy / name, whole.out / name)
    assert listing["etags"][f"{prefix}/checkpoint-6/optimizer.safetensors"].endswith('-2"')

    url = f"s3://bucket/{prefix}/checkpoint-4"
    resumed = trainhost.run(LARGE, "--plugin", "trace", max_steps=6, env=minio.env, resume_from_checkpoint=url)
    assert "train_begin 4" in resumed.events
    assert resumed.weights == whole.weights


def test_multipart_survives_a_kill_a_failed_part_and_a_false_success(trainhost, minio):
    def fail_once_each(request):
        done = [each.method for each in proxy.faulted]
        if "partNumber=2" in request.target and "PUT" not in done[1:]:
            return Reply(b"<Error><Code>SlowDown</Code></Error>", 503)
        if request.method == "POST" and "uploadId" in request.target and "POST" not in done:
            return Reply(b"  <Error><Code>InternalError</Code></Error>")
        return None

    with RecordingServer(minio.forward) as proxy:
        run = LARGE | {"max_steps": 2, "plugins": {"uploader": {"to": "s3://bucket/cut", "endpoint": proxy.url}}}
        proxy.fault = lambda request: HANG if "partNumber=2" in request.target else None
        proxy.open()
        process = trainhost.start(run, env=minio.env)
        wait_until(lambda: proxy.faulted)
        process.kill()
        process.wait()
        listing = minio.boto3(trainhost.folder / "cut")
        assert listing["unfinished"] == ["cut/checkpoint-2/optimizer.safetensors"]
        assert "cut/latest.json" not in listing["etags"]

        proxy.fault, proxy.served = fail_once_each, []
        trainhost.command("flush", "out.json", env=minio.env)
        assert len(proxy.faulted) == 3
        assert len([request for request in proxy.served if "partNumber" in request.target]) == 2
    assert minio.boto3(trainhost.folder / "copy")["unfinished"] == []
    assert_same_files(trainhost.folder / "copy/cut/checkpoint-2", process.out / "checkpoint-2")


def test_a_profile_in_the_aws_files_and_a_region_that_the_server_corrects(trainhost, minio):
    folder = trainhost.folder / "home/.aws"
    folder.mkdir()
    (folder / "config").write_text("[profile lab]\nregion = us-west-1\n")
    key = "\r\n".join(f"{name.lower()} = {value}" for name, value in KEY.items())
    (folder / "credentials").write_text(f"[default]\naws_access_key_id = wrong\n\n[lab]\r\n{key}\r\n")
    env = {"AWS_PROFILE": "lab", "AWS_ENDPOINT_URL_S3": minio.endpoint}
    plugins = {"uploader": {"to": "s3://bucket/profile", "on_error": "fail", "flush_timeout": 60}}
    assert "uploaded 1 checkpoint to" in trainhost.run(SMALL, max_steps=2, env=env, plugins=plugins).text


def test_a_renewed_key_is_picked_up_even_if_its_file_was_caught_half_written(trainhost, minio):
    credentials = trainhost.folder / "credentials"
    half = f"[default]\naws_access_key_id = {KEY['AWS_ACCESS_KEY_ID']}\n"
    whole = f"{half}aws_secret_access_key = {KEY['AWS_SECRET_ACCESS_KEY']}\n"
    credentials.write_text(whole)
    # The uploader reads the file again after each of these answers.
    rewrites = [half, f"{half}aws_secret_access_key = expired-secret\n"]
    expired = Reply(b"<Error><Code>ExpiredToken</Code></Error>", 400)

    def expire_the_key(request):
        if request.method == "PUT" and "/checkpoint-2/" in request.path and rewrites:
            credentials.write_text(rewrites.pop(0))
            return expired
        if not rewrites:
            credentials.write_text(whole)
        return None

    def forward(request):
        reply = minio.forward(request)
        statuses.append(reply.status)
        return reply

    statuses = []
    with RecordingServer(forward).open() as proxy:
        proxy.fault = expire_the_key
        uploader = {"to": "s3://bucket/renewed", "endpoint": proxy.url, "region": REGION, "flush_timeout": 60}
        env = {"AWS_SHARED_CREDENTIALS_FILE": credentials}
        result = trainhost.run(SMALL, max_steps=2, env=env, plugins={"uploader": uploader})
    assert len(proxy.faulted) == 2
    assert statuses.count(403) == 1  # the expired secret was loaded, tried once, and replaced
    minio.boto3(trainhost.folder / "copy")
    assert_same_files(trainhost.folder / "copy/renewed/checkpoint-2", result.out / "checkpoint-2")


def test_an_error_is_decoded_from_its_xml(trainhost, minio):
    error = b'<?xml version="1.0"?>\n<Error xmlns="x"><Code>Odd</Code><Message>&#34;a&amp;lt;&#x41;</Message></Error>'
    with RecordingServer(lambda request: Reply(error, 403)).open() as server:
        plugins = {"uploader": {"to": "s3://bucket/run", "endpoint": server.url}}
        assert 'HTTP 403 Odd: "a&lt;A' in trainhost.run(SMALL, env=minio.env, plugins=plugins, code=2).text


def test_gs_speaks_the_same_protocol_with_its_own_key(trainhost, minio):
    env = {name.replace("AWS", "GS"): value for name, value in KEY.items()}
    plugins = {"uploader": {"to": "gs://bucket/google", "endpoint": minio.endpoint, "region": REGION}}
    first = trainhost.run(SMALL, out="first", env=env, plugins=plugins)
    resumed = trainhost.run(
        SMALL, "--plugin", "trace", env=env, plugins=plugins, max_steps=5, resume_from_checkpoint="auto"
    )
    assert "train_begin 4" in resumed.events
    assert_same_files(resumed.out / "checkpoint-4", first.out / "checkpoint-4")


@pytest.mark.parametrize(
    ("to", "env", "cause"),
    [
        ("s3://missing/run", {}, "Create the bucket"),
        ("s3://bucket/run", {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "SignatureDoesNotMatch"),
        ("s3://bucket/run", {"AWS_SESSION_TOKEN": "stale-secret"}, "InvalidTokenId"),
    ],
)
def test_a_refusal_is_explained_without_the_secret(trainhost, minio, to, env, cause):
    for flags in ([], ["--dry_run"]):
        result = trainhost.run(SMALL, *flags, env=minio.env | env, plugins={"uploader": {"to": to}}, code=2)
        assert cause in result.text
        assert "-secret" not in result.text
        assert not result.out.exists()


def test_a_dry_run_asks_for_the_right_to_write_and_writes_nothing(trainhost, minio):
    denied = Reply(b"<Error><Code>AccessDenied</Code></Error>", 403)
    with RecordingServer(minio.forward).open() as proxy:
        run = SMALL | {"plugins": {"uploader": {"to": "s3://bucket/dry", "endpoint": proxy.url}}}
        trainhost.run(run, "--dry_run", env=minio.env)
        assert {request.method for request in proxy.served} == {"PUT", "GET"}
        proxy.fault = lambda request: denied if request.method == "PUT" else None
        assert "The key needs to" in trainhost.run(run, "--dry_run", env=minio.env, code=2).text
    assert [key for key in minio.boto3(trainhost.folder / "copy")["etags"] if key.startswith("dry/")] == []


@pytest.mark.parametrize(
    ("to", "env", "advice"),
    [
        ("s3://bucket/run", {}, "Set AWS_ACCESS_KEY_ID"),
        ("gs://bucket/run", {}, "HMAC key"),
        ("s3://bucket/run", {"AWS_ACCESS_KEY_ID": "testkey"}, "only one of"),
        ("s3://bucket/run", {"AWS_PROFILE": "lab"}, 'profile "lab" has no key'),
        ("s3://localhost:9000/bucket", KEY, "option endpoint"),
        ("s3://bucket/../other", KEY, 'remove its ".."'),
    ],
)
def test_bad_settings_are_refused_before_training(trainhost, minio, to, env, advice):
    plugins = {"uploader": {"to": to, "endpoint": minio.endpoint}}
    assert advice in trainhost.run(SMALL, "--dry_run", env=env, plugins=plugins, code=2).text
