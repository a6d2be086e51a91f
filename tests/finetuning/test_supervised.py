"""Fine-tuning, on a tiny random model with SmolVLM's architecture. Its tokenizer is downloaded."""

import json
import os
import subprocess
import sys

import pytest
import safetensors.torch
import torch
import transformers
from trl.trainer.sft_trainer import DataCollatorForVisionLanguageModeling

from sketchenv.datasets.build import build_dataset
from sketchenv.datasets.settings import DatasetSettings
from sketchenv.evaluation import evaluate
from sketchenv.finetuning.recipes import SUPERVISED_PRESETS as PRESETS
from sketchenv.finetuning.supervised import _texts_to_come, finetune, stage_samples
from sketchenv.finetuning.weights import trainable


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, name, side = tmp_path_factory.mktemp("finetune"), PRESETS["cpu"].model, {"longest_edge": 64}
    try:
        config = transformers.AutoConfig.from_pretrained(name)
    except OSError:
        if os.environ.get("CI"):
            raise
        pytest.skip("needs access to Hugging Face")
    small = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config.text_config.update({**small, "num_hidden_layers": 1, "num_key_value_heads": 2, "head_dim": 8})
    config.vision_config.update({**small, "num_hidden_layers": 5, "image_size": 64})
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder / "tiny")
    options = {"do_image_splitting": False, "image_seq_len": 1, "size": side, "max_image_size": side}
    transformers.AutoProcessor.from_pretrained(name, **options).save_pretrained(folder / "tiny")
    build_dataset(folder / "data", DatasetSettings(count=2, effort=0.02, options={"size": 32}))
    return folder


@pytest.mark.parametrize("dialect", ["trl", "llama-factory"])
def test_loss_falls_on_the_last_answer_alone(folder, dialect):
    build_dataset(folder / dialect, DatasetSettings(count=1, env_id="VisuoThink-Navigation-v0", dialect=dialect))
    [samples] = stage_samples(folder / dialect, PRESETS["cpu"])
    processor = transformers.AutoProcessor.from_pretrained(folder / "tiny")
    answer = samples[2]["completion"][0]["content"][0]["text"]
    batch = DataCollatorForVisionLanguageModeling(processor, completion_only_loss=True)([samples[2]])
    assert processor.decode(batch["labels"][batch["labels"] >= 0]).strip() == f"{answer}<end_of_utterance>"
    assert [turn.count("<image>") for turn in processor.decode(batch["input_ids"][0]).split("User:")] == [0, 1, 1, 1]


def test_the_second_stage_replays_c1(folder):
    first, second = stage_samples(folder / "data", PRESETS["paper"])
    assert (len(first), len(second)) == (56, 24 + 4)


def test_what_trains_has_fp32_weights_beside_a_bf16_model(folder):
    in_bf16 = transformers.AutoModelForImageTextToText.from_pretrained(folder / "tiny", dtype=torch.bfloat16)
    model = trainable(in_bf16, PRESETS["paper"])
    assert {(p.requires_grad, p.dtype) for p in model.parameters()} == {(True, torch.float32), (False, torch.bfloat16)}
    [samples, _] = stage_samples(folder / "data", PRESETS["paper"])
    batch = DataCollatorForVisionLanguageModeling(transformers.AutoProcessor.from_pretrained(folder / "tiny"))(
        [samples[0]]
    )
    with torch.autocast("cpu", torch.bfloat16):
        model(**batch).loss.backward()
    assert all(p.grad is not None for name, p in model.named_parameters() if "modules_to_save" in name)


def test_both_stages_resume_and_eval_scores_the_result(folder):
    settings = {"model": str(folder / "tiny"), "steps": (4, 2), "processor": {}}
    weights = finetune(folder / "data", out := folder / "cpu", **settings) / "model.safetensors"
    whole = {name: tensor.clone() for name, tensor in safetensors.torch.load_file(weights).items()}
    for path in ("stage-2/done", "stage-2/checkpoint-2/trainer_state.json", "model/model.safetensors"):
        (out / path).unlink()  # as if killed while saving
    finetune(folder / "data", out, **settings)
    torch.testing.assert_close(safetensors.torch.load_file(weights), whole)
    with pytest.raises(ValueError, match="rank was"):
        finetune(folder / "data", out, rank=2, **settings)

    options = {"limit": 1, "options": {"budget": 2}, "model": {"max_tokens": 4}}
    summary = evaluate("Easel-Programmatic-v0", f"transformers:{out / 'model'}", folder / "run", **options)["all"]
    assert (summary["finished"], summary["calls"], summary["output_tokens"]) == (1, 2, 8)


def test_the_papers_preset_launches_under_accelerate(folder):
    command = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--cpu",
        "-m",
        "sketchenv",
        "finetune",
        folder / "data",
    ]
    command += ["--preset", "paper", "--model", folder / "tiny", "--out", folder / "paper"]
    done = subprocess.run([*command, "--hyper", "steps=[1,1]", "--hyper", "batch=4"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    adapter = json.loads((folder / "paper" / "stage-2" / "adapter_config.json").read_text())
    assert (adapter["r"], adapter["lora_alpha"]) == (64, 128)
    assert sorted(name.rpartition(".")[2] for name in adapter["modules_to_save"]) == ["1", "2", "3", "4", "connector"]


def test_a_new_vocabulary_covers_the_feedback_on_paths_and_zooms(monkeypatch):
    monkeypatch.setattr("sketchenv.finetuning.supervised.EPISODES_FOR_VOCABULARY", 1)
    settings = DatasetSettings(count=1, env_id="Easel-CircleOutline-v0", chat={"calls": 4, "zoom": True})
    text = " ".join(_texts_to_come(settings, []))
    for words in ("All of your reply was played", "Move 2 of 2 was refused", "Your zoom was refused", "The view of"):
        assert words in text
