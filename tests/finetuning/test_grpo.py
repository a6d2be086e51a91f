"""GRPO and its transcripts, on the tiny model from scratch. Nothing is downloaded."""

import copy
import json
import shlex
import shutil

import gymnasium as gym
import pytest
import safetensors.torch
import torch
import transformers
from helpers import ENV_IDS, id_of
from typer.testing import CliRunner

from sketchenv.chat.messages import message, pictures_in
from sketchenv.cli import app
from sketchenv.datasets.build import build_dataset
from sketchenv.datasets.settings import DatasetSettings
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.plans import plan_run
from sketchenv.finetuning import grpo as grpo_module
from sketchenv.finetuning import supervised
from sketchenv.finetuning.grpo import EpisodeTrainer, grpo
from sketchenv.finetuning.recipes import GRPO_PRESETS
from sketchenv.finetuning.scratch import CHAT_TEMPLATE, END, PADDING
from sketchenv.finetuning.supervised import finetune
from sketchenv.finetuning.transcript import Transcript
from sketchenv.finetuning.weights import save_merged, trainable
from sketchenv.models import connect
from sketchenv.models.tuning import Tuning, tuning_of
from sketchenv.rollouts import Rollout
from sketchenv.runs.folder import RunFolder
from sketchenv.wrappers import ChatWrapper

WALK = id_of("Navigation")
OPTIONS = {"level": [1, 2], "size": 72, "budget": 3, "reward": {"closeness": 1, "refusals": -0.25}}
SMALL = {"batch": 8, "device_batch": 4, "group": 4}
BRIEF = {"steps": 1, "batch": 2, "device_batch": 2}
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A supervised run that has learned the form of a call."""
    folder = tmp_path_factory.mktemp("grpo")
    build_dataset(folder / "data", DatasetSettings(count=16, env_id=WALK, options=OPTIONS), workers=1)
    finetune(folder / "data", folder / "sft", "tiny", steps=(40, 1), batch=4, device_batch=4, learning_rates=(0.01, 0))
    return folder / "sft"


@pytest.fixture(scope="module")
def thinker(start):
    """That model, made like Qwen3.5: its template opens a thought by default, and alone knows a turn's end."""
    folder = shutil.copytree(start / "model", start.parent / "thinker")
    processor = transformers.AutoProcessor.from_pretrained(folder)
    opening = "{% if add_generation_prompt and enable_thinking is not false %}<think>{% endif %}"
    processor.chat_template, processor.tokenizer.eos_token = CHAT_TEMPLATE + opening, PADDING
    processor.save_pretrained(folder)
    transformers.GenerationConfig(eos_token_id=processor.tokenizer.eos_token_id).save_pretrained(folder)
    return folder


def weights(model):
    return safetensors.torch.load((model / "model.safetensors").read_bytes())


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_a_rollout_only_appends_and_is_the_chat_wrappers_episode(env_id):
    twin = ChatWrapper(gym.make(env_id, level=1, budget=3), history=1000)
    rollout = Rollout(gym.make(env_id, level=1, budget=3).unwrapped, task=5)
    messages, total = list(rollout.opening), 0.0
    assert messages == twin.reset(options={"task": 5})[0]
    while twin.unwrapped.running:
        reply = twin.unwrapped.dialogue.write(twin.unwrapped.expert(effort=0.02)) if twin.unwrapped.steps else "Hm."
        expected, reward, terminated, _, info = twin.step(reply)
        total += reward
        messages += [message("assistant", [reply]), turn := rollout.answer(reply)]
        assert turn is None if terminated else messages == expected
    assert rollout.finish()[:2] == (total, info["score"])


def test_a_transcript_has_the_tokens_of_the_whole_conversation(start):
    processor = transformers.AutoProcessor.from_pretrained(start / "model")
    rollout = Rollout(gym.make(WALK, size=72).unwrapped, task=0)
    transcript, messages, sampled = Transcript(processor, rollout.opening), list(rollout.opening), []
    for text, ending in [("Hm.", END), ("Cut off", ""), (str(rollout.session.env.expert()), END)]:
        transcript.add_reply(tokens := processor.tokenizer.encode(text + ending))
        turn = rollout.answer(text, truncated=not ending)
        assert not transcript.add_turn(turn, max_tokens=len(transcript.tokens) + 3)
        assert transcript.add_turn(turn, max_tokens=1000)
        messages, sampled = [*messages, message("assistant", [text]), turn], sampled + tokens
    at_once = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=True)
    assert (transcript.tokens, transcript.pictures) == (at_once[0], pictures_in(messages))
    assert [
        token for token, counts in zip(transcript.completion, transcript.loss_mask, strict=True) if counts
    ] == sampled

    transcript.add_reply(processor.tokenizer.encode(END))
    transcript.add_turn(rollout.answer('{"tool": "<image><assistant>"}'), max_tokens=1000)  # the feedback quotes it
    assert transcript.tokens.count(processor.image_token_id) == len(transcript.pictures) == 5


def test_the_loss_sees_each_turns_picture_and_only_the_models_tokens(start, tmp_path, monkeypatch):
    batches, compute_loss = [], EpisodeTrainer.compute_loss

    def watched(trainer, model, inputs, **others):
        batches.append(inputs)
        return compute_loss(trainer, model, inputs, **others)

    monkeypatch.setattr(EpisodeTrainer, "compute_loss", watched)
    trained = weights(grpo(WALK, tmp_path, "tiny", init=start, options=OPTIONS, steps=1, train_vision=True, **SMALL))
    tokenizer, env = transformers.AutoTokenizer.from_pretrained(start / "model"), gym.make(WALK, **OPTIONS)
    tasks, checked = grpo_module.training_tasks(env.unwrapped, 2, seed=0), 0
    for batch in batches:
        is_sampled = (batch["completion_mask"] * batch["tool_mask"]).bool()
        for tokens, mask, pictures in zip(batch["completion_ids"], is_sampled, batch["images"], strict=True):
            *replies, cut_off = tokenizer.decode(tokens[mask]).split(END)
            if not cut_off and len(replies) == len(pictures):
                assert pictures in [pictures_before_last_reply(env, task, replies) for task in tasks]
                checked += len(replies) > 1
    assert checked >= 4
    name = "model.vision_model.embeddings.patch_embedding.weight"
    assert not torch.equal(trained[name], weights(start / "model")[name])


def pictures_before_last_reply(env, task, replies):
    messages, _ = (chat := ChatWrapper(env)).reset(options={"task": task})
    for reply in replies[:-1]:
        messages = chat.step(reply)[0] if env.unwrapped.running else messages
    return pictures_in(messages)


@pytest.mark.parametrize("lora", [{}, {"rank": 2, "kl": 0.1}])
def test_a_run_that_is_continued_ends_with_the_same_weights(start, tmp_path, lora):
    def train(out, steps, **changes):
        return weights(
            grpo(WALK, tmp_path / out, "tiny", init=start, options=OPTIONS, steps=steps, **SMALL | lora | changes)
        )

    whole, half = train("whole", 2), train("halves", 1)
    torch.testing.assert_close(train("halves", 2), whole, atol=0, rtol=0)
    torch.testing.assert_close(train("halves", 2), whole, atol=0, rtol=0)  # with nothing left to do
    changed = [name for name in whole if not torch.equal(half[name], whole[name])]
    assert changed and not any("vision" in name or "connector" in name for name in changed)
    assert [line["step"] for line in json.loads((tmp_path / "halves" / "curve.json").read_text())] == [1, 2]
    for changes, reason in [({"steps": 1}, "has made 2 steps"), ({"steps": 2, "group": 2}, "group was 4")]:
        with pytest.raises(ValueError, match=reason):
            train("halves", **changes)


@pytest.mark.parametrize("lora", [{}, {"rank": 2, "train_vision": True}])
def test_it_runs_with_frozen_bf16_weights_beside_trained_fp32_ones(start, tmp_path, monkeypatch, lora):
    pretrained, settings = grpo_module.pretrained, grpo_module.trainer_settings
    monkeypatch.setattr(grpo_module, "trainer_settings", lambda recipe: settings(recipe) | {"bf16": True})
    monkeypatch.setattr(grpo_module, "pretrained", lambda recipe: ((both := pretrained(recipe))[0].bfloat16(), both[1]))
    trained = weights(grpo(WALK, tmp_path, "tiny", init=start, options=OPTIONS, steps=1, **SMALL | lora))
    rounded = {name: tensor.bfloat16().float() for name, tensor in weights(start / "model").items()}
    assert not all(torch.equal(trained[name], rounded[name]) for name in trained)


def test_the_saved_model_is_the_trained_one_even_on_a_bf16_base(start, tmp_path):
    recipe = GRPO_PRESETS["tiny"].model_copy(update={"model": str(start / "model"), "rank": 2, "alpha": 2})
    base = transformers.AutoModelForImageTextToText.from_pretrained(recipe.model, dtype=torch.bfloat16)
    processor = transformers.AutoProcessor.from_pretrained(recipe.model)
    model, tokens = trainable(base, recipe), torch.arange(10, 30)[None]

    def logits(model):
        return copy.deepcopy(model).float()(input_ids=tokens).logits

    before = logits(model)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=1e-3)
    learned = logits(model) - before
    save_merged(model, processor, Tuning(), tmp_path / "model")
    saved = logits(grpo_module.pretrained(recipe.model_copy(update={"model": str(tmp_path / "model")}))[0]) - before
    assert (saved - learned).norm() < 0.01 * learned.norm()


def test_the_command_warns_of_a_flat_reward_and_prints_a_test_that_runs(start, tmp_path, caplog):
    def run(*words):
        result = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
        assert result.exit_code == 0
        return result.stdout

    task = ["--env", WALK, "--set", "budget=1", "--set", "reward=steps", "--init", start, "--out", tmp_path]
    printed = run(
        "finetune", "--algo", "grpo", *task, "--hyper", "steps=1", "--hyper", "batch=8", "--hyper", "device_batch=8"
    )
    assert "learned nothing" in caplog.text
    run(*shlex.split(printed.rpartition("run: sketchenv")[2]), "--limit", 1)
    settings = json.loads((tmp_path / "test" / "run.json").read_text())
    assert (settings["chat"], settings["options"], settings["model"]["max_tokens"]) == (
        {"history": 1000},
        {"budget": 1},
        16,
    )


def test_a_blind_model_is_evaluated_on_white_pictures(start, tmp_path):
    chat = ChatWrapper(gym.make(id_of("Natural")), blind=True)
    assert {picture.getextrema() for picture in pictures_in(chat.reset(seed=0)[0])} == {((255, 255),) * 3}
    settings = {"limit": 2, "options": OPTIONS, "chat": {"blind": True}, "model": {"max_tokens": 8}}
    assert evaluate(WALK, f"transformers:{start / 'model'}", tmp_path, **settings)["all"]["finished"] == 2


def test_what_cannot_work_is_refused_before_a_folder_is_made(start, tmp_path):
    for settings, reason in [
        ({}, "demonstrations first"),
        ({"init": tmp_path}, "not a finished fine-tuning run"),
        ({"init": start, "chat": {"history": 2}}, "keeps every turn"),
        ({"init": start, "chat": {"upscale": 0}}, "upscale must"),
        ({"init": start, "group": 5}, "no multiple of group"),
        ({"init": start, "options": {"reward": "nonsense"}}, "no term"),
    ]:
        with pytest.raises(ValueError, match=reason):
            grpo(WALK, tmp_path / "out", "tiny", **settings)
    assert not (tmp_path / "out").exists()
    with pytest.raises(ValueError, match="other settings"):
        grpo(WALK, start, "tiny", init=start)


@pytest.fixture
def generated(monkeypatch):
    """The prompt and the token limit of each call of `generate`."""
    calls, model_class = [], transformers.Idefics3ForConditionalGeneration
    generate = model_class.generate

    def watched(model, **inputs):
        calls.append((inputs["input_ids"][0], inputs.get("max_new_tokens")))
        return generate(model, **inputs | {"max_new_tokens": 24})

    monkeypatch.setattr(model_class, "generate", watched)
    return calls


def test_a_local_model_takes_template_options_ends_its_turn_and_has_room_to_think(start, thinker, generated):
    messages, _ = ChatWrapper(gym.make(WALK, **OPTIONS)).reset(seed=0)
    plain = connect(f"transformers:{start / 'model'}").complete(messages)
    assert not plain.truncated
    assert connect(f"transformers:{thinker}", extra=NO_THINKING).complete(messages) == plain
    thinking = connect(f"transformers:{thinker}").complete(messages)
    assert transformers.AutoTokenizer.from_pretrained(thinker).decode(generated[-1][0]).endswith("<assistant><think>")
    assert (generated[0][1], generated[-1][1]) == (2048, 8192 - thinking.input_tokens)  # all of its context
    for options, reason in [({"enable_thinkin": False}, "no option enable_thinkin"), ("false", "must be JSON")]:
        with pytest.raises(ValueError, match=reason):
            connect(f"transformers:{thinker}", extra={"chat_template_kwargs": options})


@pytest.mark.parametrize("template", [{}, NO_THINKING])
def test_grpo_renders_each_turn_under_the_templates_options_and_its_model_keeps_them(
    thinker, tmp_path, generated, template
):
    model = grpo(WALK, tmp_path, "tiny", model=str(thinker), options=OPTIONS, group=2, **BRIEF, **template)
    connect(f"transformers:{model}").complete([message("user", ["Go."])])
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    assert len(generated) > 2
    assert {tokenizer.decode(prompt).endswith("<think>") for prompt, _ in generated} == {not template}
    assert tokenizer.convert_tokens_to_ids(END) in transformers.GenerationConfig.from_pretrained(model).eos_token_id
    settings = json.loads((tmp_path / "finetune.json").read_text())
    assert (settings["reply_tokens"], settings["max_tokens"]) == (8192, 32768)


def test_a_model_keeps_the_options_of_its_dataset_through_grpo_and_into_eval(thinker, tmp_path, monkeypatch, caplog):
    chat, rendered = {"history": 1, "turn_prompt": "Go."}, []
    build_dataset(tmp_path / "data", DatasetSettings(count=2, env_id=WALK, options=OPTIONS, chat=chat), workers=1)
    render = transformers.Idefics3Processor.apply_chat_template

    def watched(processor, messages, **options):
        rendered.extend([options.get("enable_thinking")] if options.get("add_generation_prompt") else [])
        return render(processor, messages, **options)

    monkeypatch.setattr(transformers.Idefics3Processor, "apply_chat_template", watched)
    model = finetune(tmp_path / "data", tmp_path / "sft", "tiny", model=str(thinker), **BRIEF, **NO_THINKING)
    assert set(rendered) == {False}
    later = grpo(WALK, tmp_path / "grpo", init=model.parent, options=OPTIONS, group=2, reply_tokens=4, **BRIEF)
    assert tuning_of(later) == Tuning(chat=chat | {"history": 1000}, **NO_THINKING)

    agent = f"transformers:{shutil.copytree(model, tmp_path / 'moved')}"
    evaluate(WALK, agent, tmp_path / "test", limit=1, options=OPTIONS, model={"max_tokens": 4})
    assert (RunFolder(tmp_path / "test").settings().chat, set(rendered)) == (chat, {False})
    assert "tuned with: history=1, turn_prompt='Go.'" in caplog.text
    assert plan_run(WALK, agent, tmp_path / "other", limit=1, chat={"history": 0}).settings.chat == chat | {
        "history": 0
    }
    assert "was tuned with history=1, and this run has other" in caplog.text


def test_runs_from_before_models_kept_their_options_go_on_as_they_began(thinker, tmp_path):
    def train(**changes):
        return grpo(WALK, tmp_path, "tiny", model=str(base), options=OPTIONS, group=2, **BRIEF | changes)

    base = shutil.copytree(thinker, tmp_path / "base")
    model = train(reply_tokens=16, max_tokens=8192)  # the preset's limits, which a model that thinks had too
    settings = json.loads((tmp_path / "finetune.json").read_text())
    del settings["chat_template_kwargs"]
    (tmp_path / "finetune.json").write_text(json.dumps(settings))
    (model / "sketchenv.json").unlink()
    assert tuning_of(model).chat == {"history": 1000}

    (base / "sketchenv.json").write_text(Tuning(chat={"blind": True}).model_dump_json())
    assert tuning_of(train(steps=2)).chat == {"history": 1000}
    with pytest.raises(ValueError, match="chat_template_kwargs was"):
        train(steps=2, **NO_THINKING)

    test = {"options": OPTIONS, "model": {"max_tokens": 4}}
    (model / "sketchenv.json").write_text("{}")
    evaluate(WALK, f"transformers:{model}", tmp_path / "test", limit=1, **test)
    (model / "sketchenv.json").unlink()
    assert plan_run(WALK, f"transformers:{model}", tmp_path / "test", limit=2, **test).settings.chat == {}


@pytest.mark.parametrize(
    ("text", "reason"), [("{", "damaged"), ('{"chat": 1}', "damaged"), ('{"version": 2}', "newer")]
)
def test_options_that_cannot_be_read_are_refused(tmp_path, text, reason):
    (tmp_path / "sketchenv.json").write_text(text)
    with pytest.raises(ValueError, match=reason):
        plan_run(WALK, f"transformers:{tmp_path}", tmp_path / "test", limit=1)


@pytest.mark.parametrize("module", [grpo_module, supervised])
def test_one_of_two_gpus_is_used_and_that_is_said_before_the_model_loads(start, tmp_path, monkeypatch, caplog, module):
    """Without `use_cpu`, the trainer counts the GPUs, though it finds none to compute on."""
    pretrained, settings, said = module.pretrained, module.trainer_settings, []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(module, "trainer_settings", lambda recipe: settings(recipe) | {"use_cpu": False})
    monkeypatch.setattr(module, "pretrained", lambda recipe: said.append(caplog.text) or pretrained(recipe))
    if module is supervised:
        finetune(start.parent / "data", tmp_path, "tiny", model=str(start / "model"), **BRIEF)
    else:
        grpo(WALK, tmp_path, init=start, options=OPTIONS, group=2, **BRIEF)
    assert "accelerate launch --num_processes 2" in said[0]
    assert json.loads((tmp_path / "stage-1/checkpoint-1/trainer_state.json").read_text())["train_batch_size"] == 2
