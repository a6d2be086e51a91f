import json
import shutil
import subprocess
import sys
import time

import datasets
import gymnasium as gym
import minari
import numpy as np
import pytest
from helpers import TESTS, folder_bytes, id_of
from model_server import serving
from PIL import Image

from sketchenv import Episode
from sketchenv.canvas import load_image
from sketchenv.chat.messages import text_of
from sketchenv.datasets import build, settings
from sketchenv.datasets.build import build_dataset
from sketchenv.datasets.settings import DatasetSettings
from sketchenv.envs.easel.references import DATA
from sketchenv.runs.resuming import RunError
from sketchenv.wrappers import ChatWrapper

QUICK = {"effort": 0.02, "options": {"size": 32}}


def samples_in(folder, pattern="*-*.jsonl"):
    return [json.loads(line) for path in sorted(folder.glob(pattern)) for line in path.read_text().splitlines()]


def answer_of(sample):
    content = sample["messages"][-1]["content"]
    return content if isinstance(content, str) else content[0]["text"]


@pytest.mark.parametrize("dialect", ["trl", "llama-factory"])
def test_each_answer_on_its_canvas_gives_the_next_canvas_and_datasets_loads_them(tmp_path, dialect):
    out = tmp_path / "data"
    assert build_dataset(out, DatasetSettings(count=4, dialect=dialect, **QUICK)) == {"c1": 112, "c2": 48}
    chat, frames = ChatWrapper(gym.make("Easel-Natural-v0", size=32)), {}
    for sample in samples_in(out):
        if sample["episode"] not in frames:
            frames[sample["episode"]] = list(Episode.load(out / sample["episode"]).frames())
        reference, canvas = (out / name for name in sample["images"])
        chat.reset(options={"reference": reference, "canvas": canvas})
        assert not chat.step(answer_of(sample))[4]["invalid"]
        assert np.array_equal(chat.unwrapped.observe()["canvas"], frames[sample["episode"]][sample["step"] + 1])
    first = [sample["step"] for sample in samples_in(out, "c1*")[:28]]
    assert (first[:16], len(set(first)), max(first) < 50) == (list(range(16)), 28, True)
    late = [sample["step"] for sample in samples_in(out, "c2*")]
    assert np.median(late) < 100 < 200 < max(late) < 250

    loaded = datasets.load_dataset(str(out), "c2", split="train", cache_dir=tmp_path / "cache")
    user = loaded[0]["messages"][1]["content"]
    assert len(loaded) == 48
    assert (user.count("<image>") if dialect != "trl" else [block["type"] for block in user].count("image")) == 2


@pytest.mark.parametrize("env_id", [None, "Easel-SimpleMaze-v1", "VisuoThink-Tiling-v0", "Sketchpad-Geometry-v1"])
def test_prompts_are_those_that_evaluation_sends(tmp_path, env_id):
    build_dataset(tmp_path, DatasetSettings(count=1, env_id=env_id, effort=0.02))
    sample = samples_in(tmp_path)[-1]
    episode = Episode.load(tmp_path / sample["episode"])
    chat = ChatWrapper(episode.make_env())
    chat.begin()
    for step in episode.steps[: sample["step"]]:
        chat.step(chat.unwrapped.dialogue.write(step.playable()))
    sent = chat.messages()
    assert list(map(text_of, sent)) == list(map(text_of, sample["messages"][:-1]))
    images = [block["image"] for item in sent for block in item["content"] if "image" in block]
    assert [image.tobytes() for image in images] == [load_image(tmp_path / name).tobytes() for name in sample["images"]]
    assert chat.turns.read(answer_of(sample)).actions[0] == episode.steps[sample["step"]].playable()


def test_workers_a_kill_and_a_raised_count_change_no_byte(tmp_path):
    build_dataset(tmp_path / "one", DatasetSettings(count=12, **QUICK), workers=1)
    command = f"-m sketchenv dataset --count 9 --effort 0.02 --set size=32 --out {tmp_path / 'many'}"
    with subprocess.Popen([sys.executable, *command.split()]) as process:
        while process.poll() is None and len(list(tmp_path.glob("many/**/samples.json"))) < 2:
            time.sleep(0.005)
        process.kill()
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("many/**/samples.json")}
    build_dataset(tmp_path / "many", DatasetSettings(count=12, **QUICK), workers=3)
    assert folder_bytes(tmp_path / "one") == folder_bytes(tmp_path / "many")
    assert done == {path: path.stat().st_mtime_ns for path in done}
    with pytest.raises(RunError, match="seed was 0"):
        build_dataset(tmp_path / "many", DatasetSettings(count=12, seed=1, **QUICK))


def test_files_are_sharded(tmp_path, monkeypatch):
    for module in (build, settings):
        monkeypatch.setattr(module, "SHARD", 2)
    build_dataset(tmp_path, DatasetSettings(count=5, env_id="VisuoThink-Navigation-v0"))
    assert [len(list(folder.iterdir())) for folder in sorted((tmp_path / "episodes").iterdir())] == [2, 2, 1]
    assert [len(samples_in(tmp_path, f"demos-0000{shard}.jsonl")) for shard in range(3)] == [6, 6, 3]


def test_a_test_picture_stays_out_even_as_a_resized_copy(tmp_path):
    (own := tmp_path / "own").mkdir()
    Image.open(DATA / "photos/test/cat.png").resize((300, 300)).save(own / "0.jpg")
    shutil.copy(DATA / "photos/train/pig.jpg", own / "1.jpg")
    quick = {"effort": 0.02, "options": {"references": own}}
    assert build_dataset(tmp_path / "out", DatasetSettings(count=2, **quick))["c1"] == 28
    assert {sample["episode"] for sample in samples_in(tmp_path / "out")} == {"episodes/00000/0000001/episode.jsonl"}
    with pytest.raises(ValueError, match="training split only"):
        build_dataset(tmp_path / "no", DatasetSettings(count=1, env_id="Easel-Maze-v1", options={"split": "test"}))


def test_rationales_never_disturb_the_answer_and_are_paid_for_once(tmp_path):
    wordy = DatasetSettings(count=4, dialect="llama-factory", rationale_model="openai:m", rationale_share=0.25, **QUICK)
    with serving(lambda request: '</think>The <image> lacks sky, so {"tool": "undo"}.') as server:
        for _ in range(2):
            build_dataset(tmp_path, wordy, model={"base_url": server.url})
            (tmp_path / "episodes/00000/0000003/samples.json").unlink()
    explained = [sample for sample in samples_in(tmp_path) if "lacks sky" in answer_of(sample)]
    assert (len(explained), server.count) == (40, len({sample["step"] for sample in explained}))
    chat = ChatWrapper(gym.make("Easel-Natural-v0"))
    assert {chat.turns.read(answer_of(sample)).actions[0].tool for sample in explained} == {"brush_stroke"}
    assert json.dumps(explained[0]["messages"]).count("<image>") == 2
    assert "model-written" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    "env_id", ["Easel-Programmatic-v0", "Easel-SimpleMaze-v1", "Easel-Handwriting-v1", "VisuoThink-Navigation-v0"]
)
def test_minari_is_lossless_and_has_no_padding(tmp_path, monkeypatch, env_id):
    build_dataset(tmp_path, DatasetSettings(count=2, env_id=env_id, effort=0.02), minari=True)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    dataset = minari.load_dataset("sketchenv/expert-v0")
    env, stored = dataset.recover_environment(), dataset[1]
    record = Episode.load(tmp_path / "episodes/00000/0000001/episode.jsonl")
    first = env.reset(options={"task": record.header.task})
    frames = [first[0]["canvas"], *(env.step(action)[0]["canvas"] for action in stored.actions)]
    assert (dataset.total_episodes, stored.terminations[-1]) == (2, True)
    assert np.array_equal(stored.observations["canvas"], frames)
    assert len(stored.actions) == sum(step.playable().tool != "submit" for step in record.steps)
    assert stored.rewards.sum() == pytest.approx(record.metrics["score"] - first[1]["score"])


def test_a_stored_version_1_dataset_grows(tmp_path):
    shutil.copytree(TESTS / "stored" / "dataset-v1", out := tmp_path / "data")
    before = samples_in(out)
    build_dataset(out, DatasetSettings(count=2, env_id="VisuoThink-Navigation-v0", options={"size": 36}))
    assert samples_in(out)[:3] == before


def test_a_relative_folder_gets_minari_and_llama_factorys_index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = DatasetSettings(count=2, env_id="VisuoThink-Navigation-v0", dialect="llama-factory")
    assert build_dataset("data", settings, minari=True) == {"demos": 6}
    assert list(tmp_path.glob("data/minari/**/*.hdf5"))
    described = json.loads((tmp_path / "data/dataset_info.json").read_text())["demos"]
    samples = list(map(json.loads, (tmp_path / "data" / described["file_name"]).read_text().splitlines()))
    roles = [item[described["tags"]["role_tag"]] for item in samples[0][described["columns"]["messages"]]]
    assert (len(samples), roles) == (6, [described["tags"][f"{role}_tag"] for role in ("system", "user", "assistant")])


@pytest.mark.parametrize("name", ["Maze", "Navigation", "Connectivity"])
def test_answers_of_several_moves_solve_their_task(tmp_path, name):
    chat, options = {"calls": 8, "zoom": True}, {"pad": "tools"} if name == "Connectivity" else {}
    build_dataset(tmp_path, DatasetSettings(count=1, env_id=id_of(name), chat=chat, options=options), minari=True)
    episode = Episode.load(tmp_path / samples_in(tmp_path)[0]["episode"])
    (twin := ChatWrapper(episode.make_env(), **chat)).begin()
    for sample in samples_in(tmp_path):
        assert sample["step"] == twin.unwrapped.steps
        assert not twin.step(answer_of(sample))[4]["invalid"]
    assert twin.unwrapped.metrics["score"] == 1
    assert "up to 8 moves" in (tmp_path / "README.md").read_text()
    [arrays] = minari.MinariDataset(tmp_path / "minari" / "sketchenv" / "expert-v0" / "data")
    assert arrays.rewards.sum() == pytest.approx(1)


def test_too_few_turns_for_the_expert_are_named(tmp_path, caplog):
    counts = build_dataset(tmp_path, DatasetSettings(count=1, env_id=id_of("Maze"), chat={"turns": 2}), minari=True)
    assert counts == {"demos": 2} and "ran out of turns in episode 0" in caplog.text
    assert "ends with turn 2" in (tmp_path / "README.md").read_text()
    [arrays] = minari.MinariDataset(tmp_path / "minari" / "sketchenv" / "expert-v0" / "data")
    assert len(arrays) == 2


@pytest.mark.parametrize("chat", [{"calls": 2}, {"turns": 10}])
def test_easel_data_has_one_stroke_a_turn(tmp_path, chat):
    with pytest.raises(ValueError, match="single strokes"):
        build_dataset(tmp_path, DatasetSettings(count=1, chat=chat))
