"""Encodes frames as a GIF or an MP4, holding only the latest. Both rest on the last frame."""

import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import GifImagePlugin, Image, ImageChops

REST_MS = 2000


def gif_parts(frames: Iterable[Image.Image], frame_ms: int) -> Iterator[bytes]:
    """Yield the bytes of a looping GIF that shows each of the `frames` for `frame_ms` milliseconds.

    Each frame stores the rectangle that has changed, in colours of its own.
    """
    shown = None
    for frame, following in itertools.pairwise(itertools.chain(frames, [None])):
        assert frame is not None
        if shown is None:
            header, _ = GifImagePlugin.getheader(Image.new("P", frame.size), info={"loop": 0})
            yield from header
            box = (0, 0, *frame.size)
        else:
            box = ImageChops.difference(frame, shown).getbbox() or (0, 0, 1, 1)  # a frame cannot be empty
        duration = REST_MS if following is None else frame_ms
        patch = _in_256_colours(frame.crop(box))
        yield from GifImagePlugin.getdata(patch, box[:2], duration=duration, disposal=1, include_color_table=True)
        shown = frame
    yield b";"  # ends a GIF


def _in_256_colours(image: Image.Image) -> Image.Image:
    """The better method takes a second for a megapixel of many colours."""
    is_small = image.width * image.height <= 256 * 256
    return image.quantize(method=Image.Quantize.MEDIANCUT if is_small else Image.Quantize.FASTOCTREE)


def mp4_parts(frames: Iterable[Image.Image], frame_ms: int) -> Iterator[bytes]:
    """Yield the bytes of a video that shows each of the `frames` for `frame_ms` milliseconds.

    The coding is H.264, which every player takes. Its sides must be even, so an odd one loses a pixel.
    """
    import imageio_ffmpeg

    frames = iter(frames)
    first = next(frames)
    source = f"-f rawvideo -pix_fmt rgb24 -s {first.width}x{first.height} -framerate 1000/{frame_ms} -i -"
    filters = f"crop=trunc(iw/2)*2:trunc(ih/2)*2:0:0,tpad=stop_mode=clone:stop_duration={REST_MS}ms"
    # Players guess the colours' coding from the size, unless it is named. Looking ahead would hold dozens of frames.
    colours = "-pix_fmt yuv420p -colorspace bt709"
    coding = (
        f"-vf {filters},scale=out_color_matrix=bt709 {colours} -c:v libx264 -crf 16 -preset veryfast -tune zerolatency"
    )
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "video.mp4")
        # imageio_ffmpeg's own writer does not tell when ffmpeg has failed.
        command = [imageio_ffmpeg.get_ffmpeg_exe(), *f"-v error {source} {coding} -movflags +faststart".split(), video]
        with contextlib.suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as ffmpeg:
            assert ffmpeg.stdin
            ffmpeg.stdin.writelines(frame.tobytes() for frame in itertools.chain([first], frames))
        if ffmpeg.wait():
            raise OSError(ffmpeg.returncode, "ffmpeg could not write the video")
        yield video.read_bytes()
