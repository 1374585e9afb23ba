"""Unchanged TrainerCallbacks see and do under trainhost what they do under a real Trainer."""

import csv
import json
import math
import os
import subprocess

import pytest
from harness import REFERENCE, SERVICES, TINY_MLP, Trainhost
from python_runs import (
    FOR_TRAINER,
    PYTHON,
    RUN,
    assert_same_notes,
    assert_same_training,
    for_trainer,
    model_with_tokenizer,
    train_ten_with_trainer,
    train_with_trainer,
)

NAMES = [
    *("GradNormLogger", "GradualUnfreezer", "SampleGenerator", "HeadStartRate", "StopOnLoss"),
    *("SaveWhenBetter", "CsvLogger", "PerplexityAdder", "MovingAverage", "Pruner", "Witness"),
]


@pytest.fixture(scope="module")
def ten(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ten")
    run = RUN | {"model_name_or_path": model_with_tokenizer(folder / "model")}
    ours = Trainhost(folder).run(run, "--plugin", f"{FOR_TRAINER}:Together", env=PYTHON, do_eval=False)
    return run, ours, train_ten_with_trainer(run, folder / "theirs"), folder / "theirs"


@pytest.mark.parametrize("name", NAMES)
def test_a_callback_sees_what_it_sees_in_trainer(ten, name):
    _, ours, _, theirs = ten
    assert_same_notes(ours.out, theirs, name)


def test_they_change_the_training_as_in_trainer(ten):
    run, ours, trainer, _ = ten
    assert_same_training(run, ours, trainer)
    assert "warning" not in ours.text.replace("warning: the plugin Together is slow", "")


def test_numbers_added_to_logs_are_metrics(ten):
    ours = ten[1]
    assert ours.logged("eval_ppl") == pytest.approx([math.exp(loss) for loss in ours.logged("eval_loss")])
    assert ours.logged("ppl") == pytest.approx([math.exp(loss) for loss in ours.logged("loss")])


def test_save_pretrained_writes_the_model(ten):
    import torch
    from test_language_models import load

    saved, report = load(ten[1].out / "last")
    assert not any(report.values())
    torch.testing.assert_close(saved.state_dict(), load(ten[1].out)[0].state_dict(), atol=0, rtol=0)


def test_transformers_early_stopping_stops_where_it_does_in_trainer_and_survives_a_resume(trainhost):
    case = REFERENCE / "cases/early_stopping_patience"
    run = json.loads((case / "run.json").read_text()) | {"save_total_limit": None}
    trainer = train_with_trainer(run, trainhost.folder / "theirs", [for_trainer().EvaluationWitness()], base=case)
    stop = trainer.state.global_step
    assert stop < trainer.state.max_steps

    run |= {key: str(case / run[key]) for key in ("model_name_or_path", "train_file", "validation_file")}
    run["plugins"] = {"stopper": {"library": "transformers:EarlyStoppingCallback", "early_stopping_patience": 3}}
    whole = trainhost.run(run, "--plugin", f"{FOR_TRAINER}:EvaluationWitness", env=PYTHON, do_eval=False)
    assert f"stopper stopped training at step {stop}" in whole.text
    assert_same_notes(whole.out, trainhost.folder / "theirs", "EvaluationWitness")

    # Two of its three evaluations without a gain lie before this checkpoint.
    checkpoint = f"out/checkpoint-{stop - run['save_steps']}"
    resumed = trainhost.run(run, out="resumed", env=PYTHON, do_eval=False, resume_from_checkpoint=checkpoint)
    assert resumed.history == whole.history


def test_transformers_integrations_log_the_run(trainhost):
    # TensorBoard does not solve beside LibTorch. Its Python files work from the services' environment.
    borrowed = trainhost.folder / "borrowed"
    borrowed.mkdir()
    for name in ("tensorboard", "absl"):
        (borrowed / name).symlink_to(next(SERVICES.parent.glob(f"lib/python3.??/site-packages/{name}")))
    offline = {"DVC_STUDIO_OFFLINE": "true", "DVC_NO_ANALYTICS": "true"}
    result = trainhost.run(
        TINY_MLP | {"max_steps": 6, "logging_steps": 2, "eval_strategy": "steps", "eval_steps": 3, "do_eval": False},
        *("--plugin", "transformers.integrations:DVCLiveCallback"),
        *("--plugin", "transformers.integrations:TensorBoardCallback"),
        env=PYTHON | offline | {"PYTHONPATH": borrowed},
    )

    for key, file in (("loss", "loss.tsv"), ("eval_accuracy", "eval/accuracy.tsv")):
        with (trainhost.folder / "dvclive/plots/metrics" / file).open() as rows:
            values = [float(row[-1]) for row in list(csv.reader(rows, delimiter="\t"))[1:]]
        assert values[: len(result.logged(key))] == result.logged(key) != []
    assert "per_device_train_batch_size: 32" in (trainhost.folder / "dvclive/params.yaml").read_text()

    read = (
        "import json, sys; from tensorboard.backend.event_processing.event_accumulator import EventAccumulator;"
        "events = EventAccumulator(sys.argv[1]).Reload();"
        "print(json.dumps([[(e.step, e.value) for e in events.Scalars('train/loss')], events.Tags()['tensors']]))"
    )
    command = [SERVICES / "python", "-c", read, next(result.out.glob("runs/*"))]
    points, texts = json.loads(subprocess.check_output(command, env={"PATH": os.environ["PATH"]}))
    assert dict(points) == pytest.approx(dict(zip([2, 4, 6], result.logged("loss"), strict=True)))
    assert sorted(texts) == ["args/text_summary", "model_config/text_summary"]
