#include "cli/sample_networks.hpp"

#include <cmath>

#include "cli/onnx_writer.hpp"

namespace sporkle::cli {
namespace {

using Integers = OnnxWriter::Integers;

/// An image within a convolutional network.
struct Features {
  std::string name;
  std::int64_t channels;
};

struct Window {
  std::int64_t side = 1;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
};

Features convolved(OnnxWriter& net, const Features& x, std::int64_t filters, Window window) {
  const auto [side, stride, groups] = window;
  const std::int64_t channels = x.channels / groups;
  const std::string weights =
      net.weights({filters, channels, side, side}, 1 / std::sqrt(channels * side * side));
  return {
      net.node(
          "Conv", {x.name, weights, net.weights({filters}, 0.1)},
          {{"strides", Integers(2, stride)}, {"pads", Integers(4, side / 2)}, {"group", groups}}),
      filters};
}

Features activated(OnnxWriter& net, const char* function, const Features& x) {
  return {net.node(function, {x.name}), x.channels};
}

std::string dense(OnnxWriter& net, const std::string& x, std::int64_t inputs,
                  std::int64_t outputs) {
  const std::string product =
      net.node("MatMul", {x, net.weights({inputs, outputs}, 1 / std::sqrt(inputs))});
  return net.node("Add", {product, net.weights({outputs}, 0.1)});
}

ModelSource classified(OnnxWriter& net, const Features& x) {
  return net.finish(
      dense(net, net.node("Flatten", {net.node("GlobalAveragePool", {x.name})}), x.channels, 1000));
}

ModelSource resnet18() {
  OnnxWriter net;
  Features x = activated(
      net, "Relu", convolved(net, {net.input({1, 3, 224, 224}), 3}, 64, {.side = 7, .stride = 2}));
  x.name = net.node(
      "MaxPool", {x.name},
      {{"kernel_shape", Integers(2, 3)}, {"strides", Integers(2, 2)}, {"pads", Integers(4, 1)}});
  for (const std::int64_t width : {64, 64, 128, 128, 256, 256, 512, 512}) {
    const std::int64_t stride = width / x.channels;
    Features y = activated(net, "Relu", convolved(net, x, width, {.side = 3, .stride = stride}));
    y = convolved(net, y, width, {.side = 3});
    if (stride > 1) x = convolved(net, x, width, {.stride = stride});
    x.name = net.node("Relu", {net.node("Add", {y.name, x.name})});
  }
  return classified(net, x);
}

ModelSource inverted_residuals() {
  OnnxWriter net;
  Features x =
      activated(net, "HardSwish",
                convolved(net, {net.input({1, 3, 224, 224}), 3}, 16, {.side = 3, .stride = 2}));
  for (const std::int64_t width : {24, 24, 48, 48, 96, 96}) {
    const std::int64_t wide = 4 * x.channels;
    const std::int64_t stride = width == x.channels ? 1 : 2;
    Features y = activated(net, "HardSwish", convolved(net, x, wide, {}));
    y = activated(net, "HardSwish",
                  convolved(net, y, wide, {.side = 3, .stride = stride, .groups = wide}));
    y = convolved(net, y, width, {});
    x = {stride == 1 ? net.node("Add", {y.name, x.name}) : y.name, width};
  }
  return classified(net, x);
}

ModelSource transformer() {
  constexpr std::int64_t kTokens = 128;
  constexpr std::int64_t kHeads = 6;
  constexpr std::int64_t kHeadWidth = 64;
  constexpr std::int64_t kWidth = kHeads * kHeadWidth;
  OnnxWriter net;
  const auto normalised = [&](const std::string& x) {
    return net.node("LayerNormalization",
                    {x, net.weights({kWidth}, 0.1, 1), net.weights({kWidth}, 0.1)});
  };
  const auto heads = [&](const std::string& x, const Integers& order) {
    const std::string split = net.node(
        "Reshape", {dense(net, x, kWidth, kWidth), net.integers({1, kTokens, kHeads, kHeadWidth})});
    return net.node("Transpose", {split}, {{"perm", order}});
  };
  std::string x = net.input({1, kTokens, kWidth});
  for (int layer = 0; layer < 4; ++layer) {
    std::string y = normalised(x);
    std::string scores = net.node("MatMul", {heads(y, {0, 2, 1, 3}), heads(y, {0, 2, 3, 1})});
    scores = net.node("Mul", {scores, net.weights({}, 1e-3, 1 / std::sqrt(kHeadWidth))});
    y = net.node("MatMul", {net.node("Softmax", {scores}), heads(y, {0, 2, 1, 3})});
    y = net.node("Transpose", {y}, {{"perm", Integers{0, 2, 1, 3}}});
    y = net.node("Reshape", {y, net.integers({1, kTokens, kWidth})});
    x = net.node("Add", {x, dense(net, y, kWidth, kWidth)});
    y = net.node("Gelu", {dense(net, normalised(x), kWidth, 4 * kWidth)});
    x = net.node("Add", {x, dense(net, y, 4 * kWidth, kWidth)});
  }
  return net.finish(normalised(x));
}

}  // namespace

std::vector<SampleNetwork> sample_networks() {
  return {{"ResNet-18", resnet18},
          {"inverted residuals", inverted_residuals},
          {"transformer", transformer}};
}

}  // namespace sporkle::cli
