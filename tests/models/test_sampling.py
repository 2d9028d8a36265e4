"""The operators that read an image at computed places, Col2Im and ImageDecoder."""

import io

import numpy as np
import PIL.Image
import pytest

import sporkle
from single_nodes import Fixed, assert_like_reference, model_of, numbers, run_node


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "dimensions"),
    [("nearest", 2), ("linear", 2), ("cubic", 2), ("nearest", 3), ("linear", 3)],
)
def test_grid_sample(device, rng, mode, dimensions, padding):
    def call(batch, channels, *extents):
        grid = 1.5 * numbers(rng, (batch, *[4] * dimensions, dimensions))
        return numbers(rng, (batch, channels, *extents[:dimensions])), grid

    calls = [call(2, 3, 5, 4, 3), call(1, 70, 2, 9, 6)]
    for aligns in 0, 1:
        options = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
        assert_like_reference(device, "GridSample", calls, tolerance=1e-5, **options)


@pytest.mark.parametrize(("padding", "wanted"), [("zeros", [0, 0, 0]), ("border", [3, 1, 3])])
def test_positions_that_are_far_away(device, padding, wanted):
    x = np.float32([[[[1, 2, 3]]]])
    grid = np.float32([[[[np.inf, 0], [-1e30, 0], [3e9, 0], [np.nan, np.nan]]]])
    (got,) = run_node(device, "GridSample", x, grid, padding_mode=padding, opset=16)
    assert got.ravel()[:3].tolist() == wanted


@pytest.mark.parametrize("aligns", [0, 1])
def test_affine_grid(device, rng, aligns):
    calls = [(numbers(rng, (n, 2, 3)), np.array([n, 1, n + 2, 5])) for n in (2, 3)]
    assert_like_reference(device, "AffineGrid", calls, tolerance=1e-6, align_corners=aligns)


def regions(rng, count, extent):
    starts = rng.uniform(-0.2 * extent, extent, (count, 2))
    return np.hstack([starts, starts + rng.uniform(0, extent, (count, 2))]).astype("f4")


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("ratio", "opset"), [(0, 10), (0, 16), (2, 16)])
def test_roi_align(device, rng, mode, ratio, opset):
    calls = [
        (numbers(rng, shape), regions(rng, count, extent), rng.integers(shape[0], size=count))
        for shape, count, extent in [
            ((2, 3, 9, 12), 20, 20),
            ((1, 70, 4, 3), 9, 200),
            ((1, 1, 300, 290), 3, 900),
            ((1, 2, 4, 3), 0, 1),
        ]
    ]
    options = {"mode": mode, "sampling_ratio": ratio, "spatial_scale": 0.5, "opset": opset}
    assert_like_reference(device, "RoiAlign", calls, tolerance=5e-5, output_width=2, **options)


def test_a_region_of_any_size_ends(device):
    x, corners = np.ones((1, 1, 4, 4), "f4"), np.float32([[0, 0, 1e30, 1e30], [np.nan] * 4])
    (got,) = run_node(device, "RoiAlign", x, corners, np.zeros(2, "i8"))
    assert abs(got[0].item()) < 1e-15
    with pytest.raises(ValueError, match=r"'node'.*out of range"):
        run_node(device, "RoiAlign", x, corners, np.array([0, 1]))


def test_max_roi_pool(device, rng):
    def call(shape, count, extent):
        images = rng.integers(shape[0], size=(count, 1)).astype("f4")
        return numbers(rng, shape), np.hstack([images, regions(rng, count, extent)])

    calls = [call((2, 3, 9, 12), 20, 20), call((1, 2, 300, 290), 4, 900)]
    options = {"pooled_shape": [2, 3], "spatial_scale": 0.5, "opset": 21}
    assert_like_reference(device, "MaxRoiPool", calls, **options)


@pytest.mark.parametrize(("groups", "sets"), [(1, 1), (2, 3)])
def test_deform_conv(device, rng, groups, sets):
    weights, bias = Fixed(numbers(rng, (4, 6 // groups, 3, 2))), Fixed(numbers(rng, 4))

    def call(batch, height, width):
        output = (height + 1) // 2, width - 1
        offsets, mask = (numbers(rng, (batch, sets * taps, *output)) for taps in (12, 6))
        return numbers(rng, (batch, 6, height, width)), weights, offsets, bias, mask

    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    options = {"group": groups, "offset_group": sets, "tolerance": 5e-6}
    assert_like_reference(device, "DeformConv", [call(2, 5, 6), call(1, 8, 3)], **window, **options)


def test_col2im(device, rng):
    def call(batch, height, width):
        blocks = ((height - 2) // 2 + 1) * (width - 1)
        return numbers(rng, (batch, 12, blocks)), np.array([height, width]), Fixed([3, 2])

    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    calls = [call(2, 5, 6), call(1, 12, 9)]
    assert_like_reference(device, "Col2Im", calls, tolerance=1e-6, **window)


@pytest.mark.parametrize(
    ("operator", "inputs", "message"),
    [
        ("GridSample", [(1, 1, 2, 2), (1, 2, 2, 3)], "does not suit"),
        ("GridSample", [(1, 1, 0, 2), (1, 2, 2, 2)], "cannot sample"),
        ("AffineGrid", [(1, 2, 2), Fixed([1, 1, 2, 2])], "does not suit"),
        ("DeformConv", [(1, 1, 3, 3), (1, 1, 2, 2), (1, 8, 3, 3)], "its offset must be"),
        ("MaxRoiPool", [(1, 1, 3, 3), (2, 4)], r"regions of \[R, 5\]"),
        ("Col2Im", [(1, 4, 5), Fixed([3, 3]), Fixed([2, 2])], "is not"),
    ],
)
def test_a_bad_node_is_refused(operator, inputs, message):
    given = [each if isinstance(each, Fixed) else np.ones(each, "f4") for each in inputs]
    with pytest.raises(ValueError, match=message):
        run_node("cpu", operator, *given)


def test_one_model_decodes_several_images(device, rng):
    def encoded(pixels):
        file = io.BytesIO()
        PIL.Image.fromarray(pixels).save(file, "PNG")
        return np.frombuffer(file.getvalue(), "u1")

    images = [numbers(rng, shape, "u1") for shape in [(5, 7, 3), (5, 7, 3), (2, 3, 4)]]
    source = model_of("ImageDecoder", [encoded(images[0])], pixel_format="BGR")
    model = sporkle.load(source, device)
    for pixels in images:
        got = model.run({"x0": encoded(pixels)})["node"]
        np.testing.assert_array_equal(got, pixels[..., 2::-1], strict=True)
    with pytest.raises(ValueError, match=r"'node'.*no PNG, JPEG, WebP, BMP"):
        model.run({"x0": np.zeros(99, "u1")})
    with pytest.raises(ValueError, match=r"'node'.*damaged, cut short"):
        model.run({"x0": np.frombuffer(b"P6\n9 9\n255\nshort", "u1")})
    with pytest.raises(ValueError, match="'node'"):
        model.run({"x0": encoded(images[0])[:70]})
