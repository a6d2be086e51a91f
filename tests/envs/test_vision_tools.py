"""The vision tools, called from sandboxed code.

The default detector and depth model are tiny and randomly initialised here, so only their loading and
post-processing are tested. SKETCHENV_REAL_MODELS=1 also runs real SAM and OWL-ViT, which are downloaded.
"""

import ast
import os

import gymnasium as gym
import numpy as np
import pytest
import torch
import transformers

from sketchenv import ToolCall
from sketchenv.canvas.images import enlarge, load_image
from sketchenv.envs.easel.references import DATA

PHOTO = enlarge(load_image(DATA / "photos/test/kingfisher.png"), 3)


def save_tiny_grounding_dino(folder):
    backbone = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
    text = {
        "model_type": "bert",
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "vocab_size": 1100,
    }
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    config = transformers.GroundingDinoConfig(backbone_config=backbone, text_config=text, num_queries=5, **sizes)
    words = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: ".", 1020: "bird"}
    tokenizer = transformers.BertTokenizer(vocab={words.get(index, f"w{index}"): index for index in range(1100)})
    images = transformers.GroundingDinoImageProcessorPil(size={"shortest_edge": 96, "longest_edge": 128})
    transformers.GroundingDinoProcessor(images, tokenizer).save_pretrained(folder)
    transformers.GroundingDinoForObjectDetection(config).save_pretrained(folder)


def save_tiny_depth_anything(folder):
    stages = {"out_indices": [1, 2, 3, 4], "reshape_hidden_states": False}
    backbone = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, **stages)
    sizes = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "head_hidden_size": 8}
    model = transformers.DepthAnythingForDepthEstimation(
        transformers.DepthAnythingConfig(backbone_config=backbone, **sizes)
    )
    model.head.conv3.weight.data.abs_()  # or its last ReLU could give a flat map
    model.save_pretrained(folder)
    transformers.DPTImageProcessorPil(size={"height": 56, "width": 56}).save_pretrained(folder)


def save_tiny_sam(folder):
    vision = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "mlp_dim": 32, "num_pos_feats": 16}
    vision |= {"output_channels": 32, "global_attn_indexes": [], "image_size": 128}
    parts = {
        "prompt_encoder_config": {"hidden_size": 32, "image_size": 128},
        "mask_decoder_config": {"hidden_size": 32},
    }
    model = transformers.SamModel(transformers.SamConfig(vision_config=vision, **parts))
    model.mask_decoder.iou_prediction_head.proj_out.bias.data.fill_(1)  # so that it trusts its masks
    model.save_pretrained(folder)
    images = transformers.SamImageProcessorPil(size={"longest_edge": 128}, pad_size={"height": 128, "width": 128})
    transformers.SamProcessor(images).save_pretrained(folder)


def runner(**options):
    env = gym.make("Sketchpad-Vision-v1", **options)
    env.reset(options={"question": "?", "options": ["a", "b"], "label": "A", "image_1": PHOTO[:300]})
    return lambda code: (env.step(ToolCall("python", {"code": code}))[4]["feedback"][8:], env.situation())


def test_all_six_tools_on_the_default_architectures(tmp_path):
    torch.manual_seed(0)
    models = {"detector": save_tiny_grounding_dino, "segmenter": save_tiny_sam, "depth_model": save_tiny_depth_anything}
    for option, save in models.items():
        save(tmp_path / option)
    run = runner(**{option: tmp_path / option for option in models}, detection_threshold=0)

    for call in ("detection(image_1, ['a bird.'])", "segment_and_mark(image_1)"):
        text, [marked] = run(f"marked, boxes = {call}; display(marked); boxes")
        boxes = np.array(ast.literal_eval(text))
        assert marked.shape == (300, 384, 3)
        assert (marked != PHOTO[:300]).any()
        assert (boxes >= 0).all()
        assert (boxes[:, :2] + boxes[:, 2:] <= 1.001).all()
    text, _ = run("windows, boxes = sliding_window_detection(image_1, 'bird'); len(windows), windows[0].size")
    assert text == "(16, (128, 100))"
    _, [nearness] = run("depth(image_1)")
    assert nearness.shape == (300, 384, 3)
    assert len(np.unique(nearness)) > 50
    _, [zoomed, blended] = run(
        "display(zoom_in_image_by_bbox(image_1, [0.5, 0, 0.25, 0.16], padding=0))\n"
        "overlay_images(image_1, image_1.point(lambda level: 0), 0.5, [0, 0, 0.5, 1])"
    )
    assert zoomed.shape == (256, 512, 3)
    assert abs(zoomed.mean() - PHOTO[:48, 192:288].mean()) < 1
    assert abs(blended - PHOTO[:300] * np.repeat([0.5, 1], 192)[:, None]).max() <= 1
    assert "shares of the image" in run("zoom_in_image_by_bbox(image_1, [10, 10, 50, 50])")[0]
    assert "1 to 10 names" in run("detection(image_1, [])")[0]


def test_a_model_that_cannot_load_stops_the_run_and_names_its_option(tmp_path):
    with pytest.raises(ImportError, match="set depth_model"):
        runner(depth_model=tmp_path)("depth(image_1)")


@pytest.mark.skipif(not os.environ.get("SKETCHENV_REAL_MODELS"), reason="downloads 1 GB")
def test_real_models_find_the_bird():
    run = runner(detector="google/owlvit-base-patch32", detection_threshold=0.1)
    for call in ("detection(image_1, ['a bird'])", "segment_and_mark(image_1)"):
        boxes = np.array(ast.literal_eval(run(f"{call}[1]")[0]))
        assert abs(boxes - [0.13, 0.12, 0.68, 0.88]).max(1).min() < 0.12
