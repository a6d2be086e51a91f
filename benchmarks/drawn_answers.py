"""How much of the expert's score survives as a distorted picture: python benchmarks/drawn_answers.py --help

The expert's strokes are drawn with Pillow, the picture is distorted, and it is played as a reply. A cell is the summed
score of the pictures over that of the strokes themselves.
"""

import argparse
import io
import time
from random import Random

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

import sketchenv
from sketchenv.envs.easel.page import PEN_COLOUR, RADIUS
from sketchenv.wrappers import ChatWrapper

LEVELS = (1, 3, 6)
SIDE = 1024  # at which answers are drawn
SUBMIT = '{"tool": "submit"}'


def expert_paths(env):
    """Plays the expert to the end. Returns its strokes, each (3, 2) from 0 to 1."""
    while env.running:
        env.step(env.expert())
    return np.reshape(env.paths(), (-1, 3, 2))


def draw(page, paths, width, colour=PEN_COLOUR, wobble=0):
    """The `page` at 1024 px, with `paths` on it. `width` and `wobble` are shares of its side."""
    fine = 2 * SIDE  # Pillow's lines have hard edges
    cover = Image.new("L", (fine, fine))
    pen, radius, times = ImageDraw.Draw(cover), width * fine / 2, np.linspace(0, 1, 400)[:, None]
    for start, control, end in paths:
        points = (1 - times) ** 2 * start + 2 * times * (1 - times) * control + times**2 * end
        points += wobble * np.sin(points @ [[60, 45], [-50, 70]])
        in_order = np.rint(points * fine - 0.5)
        pen.line(in_order.ravel().tolist(), 255, max(1, round(2 * radius)))
        for x, y in in_order:
            pen.ellipse((x - radius + 0.5, y - radius + 0.5, x + radius - 0.5, y + radius - 0.5), 255)
    picture = Image.fromarray(page).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    picture.paste(colour, mask=cover.reduce(2))
    picture.info["drawing"] = np.divide(cover.getbbox() or (fine, fine, 0, 0), 2)
    return picture


def any_colour(page, rng):
    """A colour that shows against the paper."""
    paper = np.median(page, axis=(0, 1))
    while np.linalg.norm((colour := tuple(rng.randrange(256) for _ in range(3))) - paper) < 120:
        pass
    return colour


def page_colour(page, rng):
    """That of an object, a wall, a dot or a box."""
    pixels = page[::2, ::2].reshape(-1, 3)
    marks = pixels[np.linalg.norm(pixels - np.median(pixels, axis=0), axis=1) > 120]
    return tuple(rng.choice(marks).tolist()) if len(marks) else (0, 0, 0)


def margin_colour(rng):
    return rng.choice([(255, 255, 255), (0, 0, 0), tuple(rng.randrange(256) for _ in range(3))])


def crop(picture, rng):
    """Each edge moves in or out by up to 2%, which shifts the page as well. None of the drawing is cut off."""
    box = np.array([edge + rng.uniform(-0.02, 0.02) * SIDE for edge in (0, 0, SIDE, SIDE)])
    drawing = picture.info["drawing"]
    box = np.concatenate([np.minimum(box, drawing - 4)[:2], np.maximum(box, drawing + 4)[2:]])
    padded = ImageOps.expand(picture, SIDE // 8, picture.getpixel((1, 1)))
    return padded.crop((box + SIDE // 8).tolist())


def margin(picture, rng):
    widths = [round(rng.uniform(0.01, 0.1) * SIDE) for _ in range(4)]
    return ImageOps.expand(picture, rng.choice([widths[0], tuple(widths)]), margin_colour(rng))


def resize(picture, rng):
    size = rng.choice([(768, 768), (1536, 1024), (1024, 1536)])
    return rng.choice([picture.resize(size), ImageOps.pad(picture, size, color=margin_colour(rng))])


def recolour(picture, rng):
    gamma, levels = rng.uniform(0.75, 1.35), np.arange(256) / 255
    curves = [255 * levels**gamma * rng.uniform(0.88, 1.05) + rng.uniform(-12, 12) for _ in range(3)]
    shifted = picture.point(np.clip(curves, 0, 255).astype(int).ravel().tolist())
    return ImageEnhance.Color(shifted).enhance(rng.uniform(0.8, 1.2))


def blur(picture, rng):
    return picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5)))


def jpeg(picture, rng):
    picture.save(file := io.BytesIO(), "JPEG", quality=rng.randint(40, 75))
    return Image.open(file).convert("RGB")


PENS = {  # each gives arguments of `draw`, with lengths in widths of the env's pen
    "any colour": lambda page, rng: {"colour": any_colour(page, rng)},
    "black": lambda page, rng: {"colour": (0, 0, 0)},
    "page's colour": lambda page, rng: {"colour": page_colour(page, rng)},
    "hairline": lambda page, rng: {"width": 0},
    "thick": lambda page, rng: {"width": 2},
}
CHANGES = {each.__name__: each for each in (crop, margin, resize, recolour, blur, jpeg)}
DISTORTIONS = ("none", *PENS, *CHANGES, "all")


def distorted(env, paths, distortion, rng):
    """A picture of the canvas of an `env`, with `paths` drawn on it."""
    page = env.observe()["canvas"]
    pen = PENS[distortion](page, rng) if distortion in PENS else {}
    if distortion == "all":
        pen = {"colour": any_colour(page, rng), "width": rng.uniform(0.3, 2)}
    is_small_print = len(env.problem.get("boxes", ())) > 5  # whose letters run together under a thicker pen
    widths = min(pen.pop("width", 1), 1.2 if is_small_print else 2)
    picture = draw(page, paths, max(widths * 2 * env.state.pen[RADIUS] / len(page), 1 / SIDE), **pen)
    for name, change in CHANGES.items():
        picture = change(picture, rng) if distortion in (name, "all") else picture
    return picture


def measure(env_id, level, split, task, distortions, seed):
    """The expert's score, and for each distortion that of its picture, with the seconds that it took to play."""
    chat = ChatWrapper(gym.make(env_id, level=level, split=split))
    env = chat.unwrapped
    chat.reset(options={"task": task})
    paths, results = expert_paths(env), []
    expert = env.metrics["score"]
    for distortion in distortions:
        chat.reset(options={"task": task})
        picture = distorted(env, paths, distortion, Random(f"{seed}/{env_id}/{level}/{task}/{distortion}"))
        start = time.process_time()
        chat.step(sketchenv.Reply(images=[picture]))
        seconds = time.process_time() - start
        if env.running:
            chat.step(SUBMIT)
        results.append((expert, env.metrics["score"], seconds))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=sketchenv.envs.SUITES["easel-semantic"])
    parser.add_argument("--split", default="test")
    parser.add_argument("--tasks", type=int, default=2, help="for each env and level")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=DISTORTIONS, choices=DISTORTIONS)
    options = parser.parse_args()
    print("| Env | Level | Expert | " + " | ".join(options.only) + " | Seconds |")
    print("|---" * (len(options.only) + 4) + "|")
    rows = []
    for env_id in options.ids:
        for level in LEVELS:
            tasks = range(options.tasks)
            rows.append([measure(env_id, level, options.split, task, options.only, options.seed) for task in tasks])
            report(env_id, level, np.array(rows[-1]))
    report("All", "", np.concatenate(rows))


def report(name, level, results):
    expert, score, seconds = results.transpose(2, 0, 1)
    kept = " | ".join(f"{share:.1%}" for share in score.sum(0) / expert.sum(0))
    print(f"| {name} | {level} | {expert.mean():.3f} | {kept} | {np.median(seconds):.2f} |", flush=True)


if __name__ == "__main__":
    main()
