import numpy as np
import pytest
from PIL import Image, ImageOps

ORIENTATION_TAG = 0x0112


@pytest.fixture
def photo(rng):
    return Image.fromarray(rng.integers(0, 256, (20, 30, 3), dtype="u1"))


def assert_reads_as(sporkle, name, expected, levels=0.001):
    pixels = np.atleast_3d(np.asarray(expected))[None]
    values = sporkle.read(name, pixels.shape[-1], "--layout", "nhwc")
    assert values.shape == pixels.shape
    np.testing.assert_allclose(values * 255, pixels, rtol=0, atol=levels)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_any_png_becomes_the_channels_that_the_weights_take(sporkle, photo, mode):
    image = photo.convert(mode)
    if "A" in mode:
        image.putalpha(photo.getchannel("G"))
    image.save(sporkle.folder / "in.png")
    assert_reads_as(sporkle, "in.png", image.convert("RGB"))
    assert_reads_as(sporkle, "in.png", image.convert("RGBA"))
    assert_reads_as(sporkle, "in.png", image.convert("LA"), levels=0.51)


def test_a_16_bit_png_keeps_its_precision(sporkle, rng):
    samples = rng.integers(0, 65536, (5, 7), dtype="u2")
    Image.fromarray(samples).save(sporkle.folder / "in.png")
    assert_reads_as(sporkle, "in.png", samples / 257)


@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("RGB", True), ("L", False)])
def test_jpeg(sporkle, photo, mode, progressive):
    photo.convert(mode).save(sporkle.folder / "in.jpg", progressive=progressive, subsampling=0)
    assert_reads_as(sporkle, "in.jpg", Image.open(sporkle.folder / "in.jpg"), levels=1.01)


@pytest.mark.parametrize("name", ["in.jpg", "in.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(sporkle, photo, name, orientation):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    photo.save(sporkle.folder / name, exif=exif, subsampling=0)
    upright = ImageOps.exif_transpose(Image.open(sporkle.folder / name))
    assert_reads_as(sporkle, name, upright, levels=1.01)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_the_identity_filter_writes_the_same_png(sporkle, photo, layout, mode):
    photo.convert(mode).save(sporkle.folder / "in.png")
    sporkle.save(w=np.ones((len(mode), 1, 1, 1)))
    sporkle("conv", "in.png", "w.npy", "-o", "OUT.PNG", "--groups", len(mode), "--layout", layout)
    np.testing.assert_array_equal(Image.open(sporkle.folder / "OUT.PNG"), photo.convert(mode))


def test_values_out_of_range_are_clamped_with_a_warning(sporkle):
    sporkle.save(x=np.array([[[[-1, 0.2, 2, np.nan]]]]), w=np.ones((1, 1, 1, 1)))
    assert "3 of 4 values" in sporkle("conv", "x.npy", "w.npy", "-o", "y.png").stderr
    np.testing.assert_array_equal(Image.open(sporkle.folder / "y.png"), [[0, 51, 255, 0]])


@pytest.mark.parametrize(("name", "kind"), [("in.png", "PNG"), ("in.jpg", "JPEG")])
def test_an_image_that_is_cut_short_is_refused(sporkle, photo, name, kind):
    path = sporkle.folder / name
    photo.save(path)
    path.write_bytes(path.read_bytes()[:-100])
    sporkle.save(w=np.ones((1, 3, 1, 1)))
    assert f"{name}: cannot read this {kind}" in sporkle.refusal(
        "conv", name, "w.npy", "-o", "y.npy"
    )


def test_a_png_with_too_long_a_side_is_refused(sporkle):
    Image.new("L", (1_000_001, 1)).save(sporkle.folder / "in.png")
    sporkle.save(x=np.zeros((1, 1, 1, 1_000_001)), w=np.ones((1, 1, 1, 1)))
    for files in [("in.png", "w.npy", "-o", "y.npy"), ("x.npy", "w.npy", "-o", "y.png")]:
        assert "at most 1000000 pixels; got 1000001x1" in sporkle.refusal("conv", *files)


def test_cmyk_is_refused(sporkle, photo):
    photo.convert("CMYK").save(sporkle.folder / "in.jpg")
    sporkle.save(w=np.ones((1, 3, 1, 1)))
    assert "grey or RGB" in sporkle.refusal("conv", "in.jpg", "w.npy", "-o", "y.npy")


def test_the_likely_slips_are_pointed_out(sporkle, photo):
    photo.save(sporkle.folder / "in.png")
    sporkle.save(w=np.ones((3, 1, 1, 1)))
    assert "--groups 3" in sporkle("conv", "in.png", "w.npy", "-o", "y.npy").stderr
    assert sporkle("conv", "in.png", "w.npy", "-o", "y.npy", "--groups", 3).stderr == ""
    assert "come after the input" in sporkle.refusal("conv", "w.npy", "in.png", "-o", "y.npy")


def test_the_readmes_sharpening_filter(sporkle, pytestconfig):
    Image.new("RGB", (9, 9), (10, 20, 30)).save(sporkle.folder / "in.png")
    weights = pytestconfig.rootpath / "examples/sharpen.npy"
    sporkle("conv", "in.png", weights, "-o", "y.png", "--groups", 3, "--pad", "same", "--check")
    sharp = Image.open(sporkle.folder / "y.png")
    assert (sharp.getpixel((4, 4)), sharp.getpixel((0, 0))) == ((10, 20, 30), (30, 60, 90))


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("lossless", [False, True])
def test_a_webp_is_read_upright_as_pillow_reads_it(sporkle, photo, mode, lossless):
    image, exif = photo.convert(mode), Image.Exif()
    if mode == "RGBA":
        image.putalpha(photo.getchannel("G"))
    exif[ORIENTATION_TAG] = 6
    image.save(sporkle.folder / "in.webp", lossless=lossless, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(sporkle.folder / "in.webp"))
    assert upright.size == (20, 30)
    assert_reads_as(sporkle, "in.webp", upright)


def test_a_webp_that_is_cut_short_or_moves_is_refused(sporkle, photo):
    path, command = sporkle.folder / "in.webp", ["conv", "in.webp", "w.npy", "-o", "y.npy"]
    sporkle.save(w=np.ones((1, 3, 1, 1)))
    photo.save(path)
    path.write_bytes(path.read_bytes()[:-30])
    assert "damaged or cut short" in sporkle.refusal(*command)
    photo.save(path, save_all=True, append_images=[photo.rotate(90)])
    assert "got an animation" in sporkle.refusal(*command)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_jpeg_is_written_as_pillow_writes_it(sporkle, photo, mode):
    image = photo.convert(mode).resize((700, 500))  # Past the encoder's first buffer.
    image.save(sporkle.folder / "in.png")
    image.save(sporkle.folder / "wanted.jpg", quality=95, subsampling=0)
    sporkle.save(w=np.eye(len(mode))[:, :, None, None])
    sporkle("conv", "in.png", "w.npy", "-o", "y.jpg")
    got, wanted = (Image.open(sporkle.folder / name) for name in ("y.jpg", "wanted.jpg"))
    np.testing.assert_array_equal(got, wanted)


def test_a_jpeg_has_no_alpha(sporkle):
    sporkle.save(x=np.ones((1, 4, 2, 2)), w=np.ones((4, 4, 1, 1)))
    assert "no alpha" in sporkle.refusal("conv", "x.npy", "w.npy", "-o", "y.jpg")
