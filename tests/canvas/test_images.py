import struct

import numpy as np
import pytest
from helpers import TESTS
from oracles import display_p3, p3_to_srgb
from PIL import Image, ImageCms, ImageOps

from sketchenv.canvas.images import ImageError, find_images, load_image, load_scaled


@pytest.fixture
def picture():
    pixels = np.zeros((32, 48, 3), np.uint8)
    pixels[:16, :16], pixels[16:, 32:], pixels[:16, 32:] = (200, 30, 30), (20, 60, 220), 128
    return pixels


@pytest.mark.parametrize(
    ("name", "convert", "options"),
    [
        ("plain.PNG", lambda image: image, {}),
        ("palette.png", lambda image: image.quantize(), {}),
        ("palette.gif", lambda image: image.quantize(), {}),
        ("cmyk.tiff", lambda image: image.convert("CMYK"), {}),
        ("cmyk.jpg", lambda image: image.convert("CMYK"), {"quality": 100}),
        ("lossless.webp", lambda image: image, {"lossless": True}),
        ("png-in-disguise.jpg", lambda image: image, {"format": "PNG"}),
    ],
)
def test_a_picture_reads_the_same_however_it_was_saved(tmp_path, picture, name, convert, options):
    convert(Image.fromarray(picture)).save(tmp_path / name, **options)
    assert abs(load_image(tmp_path / name).astype(int) - picture).max() <= 1


def test_exif_rotation_is_applied(tmp_path, picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(picture)).save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    assert abs(load_image(tmp_path / "a.jpg").astype(int) - picture).max() <= 2


@pytest.mark.parametrize("name", ["grey.png", "grey.tiff"])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257)])
def test_grey_is_scaled_not_clipped(tmp_path, picture, name, dtype, scale):
    Image.fromarray(picture[..., 0].astype(dtype) * scale).save(tmp_path / name)
    assert np.array_equal(load_image(tmp_path / name), picture[..., [0, 0, 0]])


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_lies_over_white(tmp_path, mode):
    image = Image.new("RGBA", (16, 16), (0, 0, 0, 0))
    image.putpixel((0, 0), (0, 0, 0, 255))
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / "a.png")
    assert load_image(tmp_path / "a.png")[0, :2].tolist() == [[0, 0, 0], [255, 255, 255]]


def test_arrays_of_any_usual_type(picture):
    for array in (picture / 255, picture.astype(int), picture.astype(np.uint16) * 257, picture.tolist()):
        assert np.array_equal(load_image(array), picture)


def test_fitting_crops_and_scaling_keeps_the_aspect_ratio(picture):
    assert np.array_equal(load_image(picture, (32, 32)), picture[:, 8:40])
    assert load_scaled(picture, 96).shape == (64, 96, 3)
    assert load_scaled(np.zeros((2, 500), np.uint8), 64, 16).shape == (16, 64, 3)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 20, 20)), "shape"),
        (np.full((20, 20, 3), np.nan), "NaN"),
        (np.full((20, 20, 3), 200.0), "from 0 to 1"),
        (np.full((20, 20), "a"), "numbers"),
    ],
)
def test_bad_arrays_are_named(array, cause):
    with pytest.raises(ImageError, match=cause):
        load_image(array)


def test_bad_files_are_named(tmp_path, rng):
    Image.fromarray(rng.integers(0, 256, (64, 64, 3), np.uint8)).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:2000])
    (tmp_path / "text.png").write_text("hello")
    Image.new("1", (9000, 9000)).save(tmp_path / "large.png")
    Image.new("1", (20000, 10000)).save(tmp_path / "huge.png")
    causes = {"cut": "truncated", "text": "corrupt", "large": "too large", "huge": "too large", "gone": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(ImageError, match=f"{name}.png.*{cause}"):
            load_image(tmp_path / f"{name}.png")


def test_folders_are_read_in_natural_order_without_strays(tmp_path):
    strays = [".DS_Store", "._2.png", "notes.txt", "png", ".git/a.png", "__MACOSX/a.png"]
    for name in ["10.png", "2.JPG", "sub/1.webp", *strays]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_images(tmp_path) == [str(tmp_path / name) for name in ("2.JPG", "10.png", "sub/1.webp")]


def test_a_rotated_uncompressed_tiff_is_not_scrambled(tmp_path, picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(picture[..., 0])).save(tmp_path / "a.tif", exif=exif)
    assert np.array_equal(load_image(tmp_path / "a.tif")[..., 0], picture[..., 0])


def test_deep_grey_is_read_rightly_or_refused(tmp_path):
    Image.fromarray(np.uint16([[0, 257]])).save(tmp_path / "keyed.png", transparency=0)
    Image.fromarray(np.int32([[0, 200]])).save(tmp_path / "small.tif")
    Image.fromarray(np.int32([[0, 2**30]])).save(tmp_path / "wide.tif")
    assert load_image(tmp_path / "keyed.png")[0, :, 0].tolist() == [255, 1]
    assert load_image(tmp_path / "small.tif")[0, :, 0].tolist() == [0, 200]
    with pytest.raises(ImageError, match="0 to 255"):
        load_image(tmp_path / "wide.tif")


def test_a_profile_that_does_not_fit_is_ignored(tmp_path, picture):
    Image.fromarray(picture).convert("CMYK").save(tmp_path / "a.tif", icc_profile=b"nonsense")
    assert np.array_equal(load_image(tmp_path / "a.tif"), picture)


def test_an_iphones_heic_is_read_upright_and_in_srgb():
    """The file is `picture` in Display P3, stored on its side."""
    [path] = find_images(TESTS / "stored" / "pictures")
    expected = p3_to_srgb(np.array([[200, 30, 30], [20, 60, 220]]))
    assert load_image(path).shape == (32, 48, 3)
    assert abs(load_image(path)[[8, 24], [8, 40]] - expected).max() <= 3


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_wide_gamut_photo_is_converted_to_srgb_once(tmp_path, picture, mode):
    image = Image.fromarray(picture)
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / "p3.png", icc_profile=display_p3())
    image.save(tmp_path / "srgb.png", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    assert abs(load_image(tmp_path / "p3.png") - p3_to_srgb(picture)).max() <= 1
    assert np.array_equal(load_scaled(tmp_path / "p3.png", 48), load_image(tmp_path / "p3.png"))
    assert np.array_equal(load_image(tmp_path / "srgb.png"), picture)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_pillows_even_beside_a_tag_of_the_wrong_type(tmp_path, picture, orientation):
    turn, resolution = struct.pack("<HHIHH", 0x112, 3, 1, orientation, 0), struct.pack("<HHI4s", 0x11A, 2, 3, b"72")
    for name, tags in (("clean.jpg", [turn]), ("odd.jpg", [turn, resolution])):
        exif = b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(tags)) + b"".join(tags) + bytes(4)
        Image.fromarray(picture).save(tmp_path / name, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "clean.jpg"))
    assert np.array_equal(load_scaled(tmp_path / "odd.jpg", 48), expected)
