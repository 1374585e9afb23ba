"""shard, against the same run in one process."""

import json
import resource
import signal
import sys
from pathlib import Path

import encoders
import numpy as np
import pytest
from callback_runs import logged, text_run
from harness import TINY_MLP, Trainhost, fixture_plugin, free_port, wait_until
from scripts import AUTO, BUSY_LM, ROWS, assert_same_run, mpirun, puppet, signal_at
from sharding import (
    LLAMA,
    LM,
    STAGES,
    UNEVEN,
    assert_same_tensors,
    assert_within_rounding,
    fake_gpu_libraries,
    kill_and_resume,
    on_ranks,
    ranks_of,
    run_unbroken,
)

READER, WRITER = ({"library": fixture_plugin(name)} for name in ("tensor_reader", "tensor_writer"))
# Readers on rank 0 alone, before and after a writer on every rank.
WATCHED = LM | {"plugins": {"a": READER, "b": WRITER, "c": READER, "ema": {"decay": 0.5}}, "max_grad_norm": 0.1}
DUMPS = [
    "norms",
    "gradients_ready",
    "pre_optimizer_step",
    "optimizer_step",
    "step_end",
    "evaluate_begin",
    "evaluate",
    "train_end",
]


@pytest.fixture(scope="module")
def watched_alone(tmp_path_factory):
    return on_ranks(Trainhost(tmp_path_factory.mktemp("alone")), WATCHED, 1)


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("stage", STAGES)
def test_callbacks_see_and_change_whole_tensors(trainhost, watched_alone, stage, ranks):
    result = on_ranks(trainhost, WATCHED, ranks, shard=stage)
    assert "Sharded  the optimizer's state" in result.text
    assert_within_rounding(result, watched_alone)
    for name in DUMPS:
        ours, theirs = (np.fromfile(each.out / f"{name}.f32", np.float32) for each in (result, watched_alone))
        assert ours.size > 0
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, err_msg=name)
    for name in ("model", "trained_weights", "optimizer"):
        assert_same_tensors(result.out / "checkpoint-4", watched_alone.out / "checkpoint-4", f"{name}.safetensors")


VARIANTS = {
    "tuned, untied": LLAMA,
    "plain, tied": LM | {"tuned_kernels": False},
    "plain, recomputed": LLAMA | {"tuned_kernels": False, "gradient_checkpointing": True},
    "frozen below": LM | {"freeze": ["*.wte", "*.wpe", "*.h.0"], "gradient_checkpointing": True},
    "adafactor": LM | {"optim": "adafactor", "freeze": ["*.c_attn.bias"]},
    "sgd": LM | {"optimizer": {"name": "sgd", "kwargs": {"lr": 0.01, "momentum": 0.9}}},
    "thawed": LM | {"freeze": ["*.h.1"], "plugins": {"unfreeze": {"at": [[2, "*.h.1"]]}}},
    "isolated": LM | {"plugins": {"w": WRITER, "watch": {"log": "all"}}, "isolate": "all"},
    "best": LM | {"load_best_model_at_end": True, "greater_is_better": True, "do_eval": True},
    "mlp": TINY_MLP | UNEVEN,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_sharded_weights_end_as_one_process_does(trainhost, variant):
    run = VARIANTS[variant]
    assert_within_rounding(on_ranks(trainhost, run, 3, shard="weights"), on_ranks(trainhost, run, 1, out="single"))


@pytest.mark.parametrize(("task", "tuned"), [("bare", True), ("masked", True), ("masked", False)])
def test_encoders(trainhost, task, tuned):
    run = UNEVEN | encoders.files_for(trainhost, "classes" if task == "bare" else task) | {"tuned_kernels": tuned}
    run["model_name_or_path"] = encoders.encoder(trainhost.folder / "model", task=task)
    assert_within_rounding(on_ranks(trainhost, run, 2, shard="weights"), on_ranks(trainhost, run, 1, out="single"))


def test_an_adapter_over_sharded_frozen_weights(trainhost):
    run = LLAMA | {"use_peft": True, "lora_r": 2, "lora_dropout": 0, "lora_target_modules": "all-linear"}
    result, single = on_ranks(trainhost, run, 2, shard="weights"), on_ranks(trainhost, run, 1, out="single")
    assert_within_rounding(result, single, "adapter_model.safetensors")


@pytest.mark.parametrize("stage", ["gradients", "weights"])
def test_an_optimizer_plugin_gets_its_share(trainhost, stage):
    run = LM | {"optimizer": "lion", "max_steps": 2}
    whole = on_ranks(trainhost, run, 2, out="whole", batches=2)
    assert on_ranks(trainhost, run, 2, shard=stage, batches=2).history[0] == pytest.approx(whole.history[0])
    assert_same_tensors(trainhost.folder / "out/checkpoint-2", whole.out / "checkpoint-2", "optimizer.safetensors")


def test_a_callback_on_rank_0_generates(trainhost):
    run = text_run(trainhost.folder) | {"max_steps": 2, "eval_strategy": "steps", "eval_steps": 1, "report_to": "jsonl"}
    run["plugins"] = {"samples": {"prompts": ["The"], "max_new_tokens": 4}}
    whole = trainhost.run(run, out="whole", launcher=mpirun(2))
    result = trainhost.run(run, shard="weights", launcher=mpirun(2))
    assert logged(result, "samples/0") == logged(whole, "samples/0") != []


def test_saved_on_4_ranks_it_goes_on_on_1_and_on_3(trainhost):
    import transformers as hf

    run = LM | {"shard": "weights", "save_steps": 2, "plugins": {"ema": {"decay": 0.5}}}
    whole = on_ranks(trainhost, run, 4, out="whole")
    for ranks in (1, 3):
        resumed = on_ranks(trainhost, run, ranks, out=f"on{ranks}", resume_from_checkpoint="whole/checkpoint-2")
        assert_within_rounding(resumed, whole)
    for folder in (whole.out, whole.out / "checkpoint-2"):
        _, report = hf.AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
        assert not any(report.values())


@pytest.mark.parametrize("stage", STAGES)
def test_after_a_signal_the_resume_is_exact(trainhost, stage):
    run, how = BUSY_LM | {"shard": stage}, {"launcher": mpirun(2)}
    stopped = trainhost.run(run, code=75, plugins={"p": signal_at("step_begin", 4, signal.SIGTERM, rank=1)}, **how)
    best = stopped.out / f"checkpoint-{stopped.json('checkpoint-5/trainer_state.json')['best_global_step']}"
    assert_same_tensors(stopped.out, best, "model.safetensors")
    assert_same_run(trainhost.run(run, *AUTO, **how), trainhost.run(run, out="whole", **how))


def test_random_kills_of_random_ranks_lose_nothing(trainhost):
    unbroken, seconds = run_unbroken(trainhost, "weights", 2)
    # A run may be quicker than the one that was timed, and end before any kill. The next is killed sooner.
    hits = (kill_and_resume(trainhost, "weights", 2, unbroken, seconds / 4**seed, seed, kills=3) for seed in range(4))
    assert any(hits)


@pytest.mark.parametrize("row", [5, 25], ids=["training", "evaluation"])
def test_an_error_on_one_rank_ends_all_in_order(trainhost, row):
    run = ROWS | {"data": ROWS["data"] | {"unreadable": row}, "eval_on_start": row == 25, "shard": "weights"}
    assert "on rank 1, noted_rows: that row is unreadable" in trainhost.run(run, launcher=mpirun(2), code=1).text


def test_after_a_plugin_fails_on_one_rank_all_save_their_parts(trainhost):
    plugins = {"w": WRITER | {"on_error": "fail"}, "p": puppet("step_end", step=1, rank=1, action="fail")}
    result = trainhost.run(LM, launcher=mpirun(2), shard="weights", plugins=plugins, ddp_timeout=30, code=1)
    assert "on rank 1, p failed" in result.text and "Saved step 1" in result.text


def test_a_write_that_one_rank_leaves_out_is_an_error_and_no_hang(trainhost):
    result = trainhost.run(LM, launcher=mpirun(2), shard="weights", plugins={"w": WRITER | {"shy_rank": 1}}, code=1)
    assert "Do the same on every rank" in result.text and "Saved step 1" in result.text


def test_an_optimizer_of_abi_1_0_gets_whole_tensors(trainhost):
    run = LM | {"optimizer": {"name": fixture_plugin("frozen_provider")}}
    assert_within_rounding(on_ranks(trainhost, run, 2, shard="weights"), on_ranks(trainhost, run, 1, out="single"))


def test_a_rank_that_cannot_write_its_part_costs_no_checkpoint(trainhost):
    run = LM | {"shard": "weights", "save_steps": 1}
    first = trainhost.run(run, launcher=mpirun(2), max_steps=1)
    small_files = ["sh", "-c", 'if [ "$PMI_RANK" = 1 ]; then trap "" XFSZ; export LIMITED=1; fi; exec "$@"', "sh"]
    gate = trainhost.folder / "step_begin-1.gate"
    gate.touch()
    process = trainhost.start(
        run, *AUTO, launcher=mpirun(2) + small_files, plugins={"g": {"library": fixture_plugin("gated")}}
    )
    wait_until(lambda: gate.name in process.log.read_text())
    for pid in ranks_of(process.pid):
        if b"LIMITED=1" in Path(f"/proc/{pid}/environ").read_bytes():
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (10_000, 10_000))
    gate.unlink()
    assert "rank 1 cannot write" in trainhost.finish(process, code=1).text
    assert first.checkpoints == [1] and list(first.out.glob(".*.partial")) == []


def settings_of(trainhost, **settings):
    result = trainhost.run({k: v for k, v in LM.items() if k != "learning_rate"}, max_steps=1, **settings)
    return result.json("checkpoint-1/resume.json")["settings"]


ZERO = {
    "bf16": {"enabled": "auto"},
    "fp16": {"enabled": False, "loss_scale": 128},
    "optimizer": {"type": "AdamW", "params": {"lr": 0.002, "betas": [0.8, 0.9], "eps": "auto"}},
    "scheduler": {
        "type": "WarmupLR",
        "params": {"warmup_min_lr": 0, "warmup_max_lr": "auto", "warmup_num_steps": "auto"},
    },
    "zero_optimization": {
        "stage": 2,
        "offload_optimizer": {"device": "none", "pin_memory": True},
        "overlap_comm": True,
    },
    "gradient_clipping": 0.5,
    "train_batch_size": "auto",
}


def test_a_deepspeed_file_sets_the_keys(trainhost):
    (trainhost.folder / "ds.json").write_text(json.dumps(ZERO), encoding="utf-8-sig")
    expected = {"shard": "gradients", "learning_rate": 0.002, "adam_beta1": 0.8, "max_grad_norm": 0.5}
    expected["lr_scheduler_type"] = "constant_with_warmup"
    assert settings_of(trainhost, deepspeed="ds.json").items() >= expected.items()


@pytest.mark.parametrize(
    ("settings", "stage"),
    [
        ({"fsdp": True}, "weights"),
        ({"fsdp": "full_shard auto_wrap", "fsdp_config": {"fsdp_transformer_layer_cls_to_wrap": "Block"}}, "weights"),
        ({"fsdp": ["shard_grad_op"]}, "gradients"),
        ({"fsdp": True, "fsdp_config": {"version": 2, "reshard_after_forward": False}}, "gradients"),
        ({"fsdp": [], "fsdp_config": {"min_num_params": 0, "xla": False}, "deepspeed": None}, "none"),
        ({"deepspeed": {"zero_optimization": {"stage": 1}}}, "optimizer"),
        ({"deepspeed": {"zero_optimization": {"stage": "3"}}}, "weights"),
    ],
)
def test_fsdp_and_deepspeed_map_onto_shard(trainhost, settings, stage):
    assert settings_of(trainhost, **settings)["shard"] == stage


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"fsdp": "hybrid_shard"}, "hybrid_shard"),
        ({"fsdp": "full_shard offload"}, "offload"),
        ({"fsdp": True, "fsdp_config": {"cpu_offload": True}}, "cpu_offload"),
        ({"fsdp": True, "shard": "optimizer"}, "Keep one of them"),
        (
            {"deepspeed": {"zero_optimization": {"stage": 3, "offload_param": {"device": "cpu"}}}},
            "offload_param.device",
        ),
        ({"deepspeed": {"optimizer": {"type": "Lamb"}}}, "optimizer.type"),
        ({"deepspeed": ZERO}, "optimizer.params.lr"),
        ({"deepspeed": {"gradient_clipping": "much"}}, "gradient_clipping"),
        ({"deepspeed": "missing.json"}, "deepspeed names missing.json, which is no file"),
        ({"fsdp": ["full_shard", "offload"]}, "has offload, of which trainhost has no counterpart"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name(trainhost, settings, named):
    assert named in trainhost.run(LM, "--dry_run", code=2, **settings).text


@pytest.mark.parametrize("launcher", ["torchrun", "mpirun"])
def test_nccl_under_each_launcher_with_a_stand_in_for_the_library(trainhost, launcher):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node", 2]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    libraries = ["env", f"LD_LIBRARY_PATH={fake_gpu_libraries(trainhost.folder)}"]
    command = (torchrun if launcher == "torchrun" else mpirun(2)) + libraries
    result = trainhost.run(
        LM, launcher=command, collective="nccl", shard="weights", use_cpu=True, gradient_accumulation_steps=6
    )
    assert "a rank took GPU 0" in result.text and "a rank took GPU 1" in result.text
    assert_within_rounding(result, on_ranks(trainhost, LM, 1, out="single"))
