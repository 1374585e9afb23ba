"""No plugin lets a credential reach the console or a file, however it was written or quoted."""

import base64

import pytest
from fake_trackers import KEY, FakeMlflow
from harness import TINY_LM
from recording_server import RecordingServer, Reply

RUN = TINY_LM | {"max_steps": 2, "report_to": ["tensorboard"]}
SECRET = "hunter2hunter2"


def assert_nowhere(trainhost, result, secret=SECRET):
    assert secret not in result.text
    written = [path for path in trainhost.folder.rglob("*") if path.name != "out.json"]
    assert [path for path in written if secret in str(path)] == []
    assert [path for path in written if path.is_file() and secret.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("to", "cause"),
    [
        ("http://127.0.0.1:9/SECRET@127.0.0.1/run", "has a user, a password or a query"),
        ("http://127.0.0.1:9?SECRET@127.0.0.1/run", "has a user, a password or a query"),
        ("http://me:SECRET#1@127.0.0.1/run", "has a user, a password or a query"),
        ("user:123/SECRET@host", "has a user and a password"),
        ("file://me:SECRET@host/run", "has a user and a password"),
        ("s3://id:12/SECRET@bucket/run", "names no bucket"),
        ("s3://bucket/run?secret_key=SECRET", "has a query"),
    ],
)
def test_credentials_in_the_uploaders_address_are_refused_unseen(trainhost, to, cause):
    plugins = {"uploader": {"to": to.replace("SECRET", SECRET), "endpoint": "http://127.0.0.1:9"}}
    result = trainhost.run(RUN, plugins=plugins, code=2)
    assert cause in result.text
    assert_nowhere(trainhost, result)


@pytest.mark.parametrize(
    ("variable", "settings"),
    [
        ("WANDB_BASE_URL", {"plugins": {"wandb": {}}}),
        ("MLFLOW_TRACKING_URI", {"plugins": {"mlflow": {}}}),
        ("COMET_URL_OVERRIDE", {"plugins": {"comet": {}}}),
        ("AWS_ENDPOINT_URL", {"plugins": {"uploader": {"to": "s3://bucket/run"}}}),
        ("HF_ENDPOINT", {"model_name_or_path": "acme/tiny"}),
    ],
)
def test_a_password_that_reads_as_a_port_and_a_path_is_refused_unseen(trainhost, variable, settings):
    env = dict.fromkeys(["WANDB_API_KEY", "COMET_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], KEY)
    env |= {variable: f"http://127.0.0.1:9/{SECRET}@127.0.0.1", "HF_HUB_OFFLINE": None}
    result = trainhost.run(RUN, env=env, code=2, **settings)
    cause = "must look like https://host" if variable == "AWS_ENDPOINT_URL" else f"{variable} has an @ after a /"
    assert cause in result.text
    assert_nowhere(trainhost, result)


def test_a_password_deep_in_an_option_is_not_saved(trainhost):
    plugins = {"mlflow": {"tags": {"source": f"https://me:1/{SECRET}@host/data"}}}
    result = trainhost.run(RUN, plugins=plugins, env={"DISABLE_MLFLOW_INTEGRATION": 1})
    assert "https://host/data" in (result.out / "checkpoint-2/resume.json").read_text()
    assert_nowhere(trainhost, result)


def test_a_proxys_password_is_not_repeated(trainhost):
    env = {"http_proxy": f"http://me:a/{SECRET}@127.0.0.1:9"}
    result = trainhost.run(RUN, "--dry_run", env=env, plugins={"uploader": {"to": "http://127.0.0.1:9/run"}}, code=2)
    assert "proxy" in result.text
    assert_nowhere(trainhost, result)


@pytest.mark.parametrize("padding", [0, 290], ids=["whole", "where the message is cut"])
def test_a_header_that_the_server_quotes_is_blotted_out(trainhost, padding):
    with RecordingServer(lambda request: Reply(b"." * padding + request.headers["x-pass"].encode(), 401)) as server:
        plugins = {"uploader": {"to": server.open().url, "headers": {"X-Pass": SECRET}}}
        result = trainhost.run(RUN, plugins=plugins, code=2)
    assert "***" in result.text
    assert_nowhere(trainhost, result, SECRET[:7])


def test_a_urls_password_that_the_server_quotes_is_blotted_out(trainhost):
    def quote(request):
        return Reply(base64.b64decode(request.headers["authorization"].split()[1]), 400)

    with RecordingServer(quote).open() as server:
        env = {"MLFLOW_TRACKING_URI": server.url.replace("//", f"//me:{SECRET}@")}
        result = trainhost.run(RUN, plugins={"mlflow": {}}, env=env)
    assert "me:***" in result.text
    assert_nowhere(trainhost, result)


def test_the_password_of_mlflows_artifact_store_is_not_spooled(trainhost):
    def serve(request):
        reply = service(request)
        for run in service.runs:
            run["info"]["artifact_uri"] = f"ftp://me:{SECRET}@host/runs"
        return Reply(status=503) if b'"metrics"' in request.body else reply

    service = FakeMlflow()
    with RecordingServer(serve).open() as server:
        result = trainhost.run(RUN, plugins={"mlflow": {"flush_timeout": 1}}, env=service.env(server))
    assert (result.out / "unsent/mlflow/000001/progress.json").exists()
    assert_nowhere(trainhost, result)
