"""Seeded random graphs."""

import numpy as np
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from graphs import Graph, reference


class RandomNetwork:
    """Layers on images, each of which reads the one before, and perhaps some earlier one."""

    def __init__(self, seed, has_free_sizes=False):
        self.rng, self.g = np.random.default_rng(seed), Graph()
        shape = self.rng.integers([1, 1, 4, 4], [3, 9, 11, 11]).tolist()
        self.inputs = {"x": self.rng.normal(size=shape).astype("f4")}
        self.shapes = {
            self.g.input("x", ["n", shape[1], "h", "w"] if has_free_sizes else shape): shape
        }
        self.has_free_sizes = has_free_sizes
        layers = [self.conv] * 4 + [self.activation, self.per_channel, self.join] * 3
        layers += [self.pool, self.concat, self.view, self.upsample, self.normalise, self.mix]
        x = "x"
        for _ in range(self.rng.integers(4, 14)):
            x = self.pick(layers)(x, *self.shapes[x])
            self.shapes[x] = list(reference(self.g.proto(x), self.inputs)[x].shape)
        self.source = self.g.bytes(*dict.fromkeys([x, self.pick([*self.shapes][1:])]))

    def reference_if_any(self, inputs):
        """Some layers fit together only at some sizes."""
        try:
            return reference(self.source, inputs)
        except (Fail, InvalidArgument, RuntimeException):
            return None

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def sizes_of(self, x, shape):
        return self.g.Shape(x) if self.has_free_sizes else shape

    def weights(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, _n, c, _h, _w):
        groups, size = self.pick([1, 1, c]), self.pick([1, 3])
        filters = self.pick([c, 2 * groups, 4 * groups])
        weights = self.g.Mul(self.weights(filters, c // groups, size, size), 1.25)
        bias = self.pick([[], [self.weights(filters)]])
        if self.rng.random() < 0.3:
            padded = self.g.Pad(x, [0, 0, size // 2, size - 1, 0, 0, size // 2, 0])
            return self.g.Conv(padded, weights, *bias, group=groups)
        return self.g.Conv(x, weights, *bias, group=groups, pads=[size // 2] * 4)

    def activation(self, x, *_):
        g = self.g
        return self.pick(
            [
                lambda: self.pick([g.Relu, g.Tanh, g.Elu, g.LeakyRelu, g.HardSwish, g.Softplus])(x),
                lambda: g.Clip(x, 0.0, self.pick([6.0, 0.5])),
                lambda: g.Mul(g.Sigmoid(x), x),
                lambda: g.Mul(x, g.HardSigmoid(x, alpha=self.pick([1 / 6, 0.2]))),
                lambda: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), self.pick([0.5, 0.6])),
            ]
        )()

    def per_channel(self, x, _n, c, _h, w):
        if self.rng.random() < 0.4:
            return self.g.BatchNormalization(x, *self.rng.uniform(0.5, 1.5, (4, c)))
        values = self.rng.uniform(
            0.5, 1.5, self.pick([(c, 1, 1), (1, c, 1, 1), (), (1 if self.has_free_sizes else w,)])
        )
        if self.rng.random() < 0.3:
            return self.pick([self.g.Add, self.g.Sub, self.g.Mul])(values, x)
        return self.pick([self.g.Add, self.g.Sub, self.g.Mul, self.g.Div])(x, values)

    def join(self, x, *shape):
        other = self.pick([name for name, own in self.shapes.items() if own == list(shape)])
        if self.rng.random() < 0.2:
            other = self.g.Sigmoid(self.g.GlobalAveragePool(other))
        elif self.rng.random() < 0.2:  # A constant that the device computes.
            other = self.g.Resize(
                self.weights(*shape[:2], 2, 2), "", "", self.sizes_of(x, shape), mode="linear"
            )
        return self.pick([self.g.Add, self.g.Add, self.g.Mul, self.g.Max])(other, x)

    def pool(self, x, *_):
        size, stride = self.pick([3, 7]), self.pick([1, 2])
        pool = self.pick([self.g.MaxPool, self.g.AveragePool])
        return pool(x, kernel_shape=[size] * 2, pads=[size // 2] * 4, strides=[stride] * 2)

    def concat(self, x, _n, _c, h, w):
        other = self.pick([name for name, own in self.shapes.items() if own[2:] == [h, w]])
        return self.g.Concat(other, x, axis=1)

    def view(self, x, n, c, h, w):
        g = self.g
        reshapes = [[n, c, w, h], [n, 1, c * h, w], [n, c, 1, -1]]
        if self.has_free_sizes:
            reshapes = [g.Gather(g.Shape(x), [0, 1, 3, 2]), [0, 1, -1, 0], [0, 0, 1, -1]]
        return self.pick(
            [
                lambda: g.Transpose(x, perm=[0, *(self.rng.permutation(3) + 1).tolist()]),
                lambda: g.Slice(x, [c // 2, -1], [c, -99], [1, 3], [1, self.pick([-1, -2])]),
                lambda: g.Reshape(x, self.pick(reshapes)),
                lambda: g.DepthToSpace(g.Tile(x, [1, 4, 1, 1]), blocksize=2, mode="CRD"),
            ]
        )()

    def upsample(self, x, _n, c, *_):
        if self.rng.random() < 0.5:
            # ONNX Runtime skips a Resize that changes no size.
            widths = [2, 2.25 if self.has_free_sizes else 1.1]
            scales = np.array([1, 1, self.pick([1.5, 1.2, 1.6]), self.pick(widths)], "f4")
            return self.g.Resize(x, "", scales, mode=self.pick(["nearest", "linear"]))
        stride, dilation, size = self.rng.integers(1, [4, 3, 5], (2, 3)).T.tolist()
        groups = self.pick([1, c])
        return self.g.ConvTranspose(
            x,
            self.weights(c, 2, *size),
            self.weights(2 * groups),
            group=groups,
            strides=stride,
            dilations=dilation,
            pads=[(size[0] - 1) // 2, 0, 0, size[1] - 1],
            output_padding=[stride[0] - 1, 0],
        )

    def normalise(self, x, _n, c, *_):
        g = self.g
        return self.pick(
            [
                lambda: g.InstanceNormalization(x, *self.rng.normal(size=(2, c)), epsilon=0.1),
                lambda: g.Softmax(x, axis=self.pick([1, 2, 3])),
                lambda: g.Add(x, g.ReduceMean(x, self.pick([[1, 3], [0, 2], [1]]))),
            ]
        )()

    def mix(self, x, _n, c, *_):
        g = self.g
        y = g.LayerNormalization(
            g.Transpose(x, perm=[0, 2, 3, 1]), *self.weights(2, c), epsilon=0.1
        )
        scores = g.Mul(g.MatMul(y, g.Transpose(y, perm=[0, 1, 3, 2])), 0.3)
        y = g.Add(y, g.MatMul(g.Softmax(scores), y))
        y = g.Gelu(g.Add(self.weights(c), g.MatMul(y, self.weights(c, c))))
        return g.Transpose(y, perm=[0, 3, 1, 2])
