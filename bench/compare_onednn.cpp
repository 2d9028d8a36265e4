// Times Sporkle's CPU backend and oneDNN side by side on a suite, and prints a Markdown table.
// docs/performance.md gives the method.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <limits>
#include <oneapi/dnnl/dnnl.hpp>
#include <sporkle/sporkle.hpp>
#include <string>
#include <thread>
#include <vector>

#include "common.hpp"

namespace {

using sporkle::Array;
using sporkle::ArrayView;
using sporkle::BenchLayer;
using sporkle::Layout;
using sporkle::Shape;
using Tag = dnnl::memory::format_tag;
using namespace sporkle::bench;

constexpr int kRounds = 9;
constexpr std::chrono::milliseconds kTurn(25);

// Long enough for the other library's threads to stop spinning.
constexpr std::chrono::milliseconds kPause(30);

Array poison(const Shape& shape) {
  Array array(shape);
  std::ranges::fill(array.values<float>(), std::numeric_limits<float>::quiet_NaN());
  return array;
}

// The same elements with their axes in another order.
ArrayView permuted(const ArrayView& view, const std::array<std::size_t, 4>& order) {
  Shape shape;
  sporkle::Strides strides;
  for (const std::size_t axis : order) {
    shape.push_back(view.shape()[axis]);
    strides.push_back(view.strides()[axis]);
  }
  return {view.data(), view.dtype(), shape, strides};
}

struct Contender {
  std::function<void()> run;
  std::function<Array()> output;  // As NCHW.
  bool is_winograd = false;
  std::vector<double> seconds{};
};

struct Timing {
  double microseconds = 0;
  std::string cell;
};

Contender with_sporkle(const sporkle::Device& cpu, BenchLayer layer, Layout layout,
                       const Array& input, const Array& weights) {
  layer.options.layout = layout;
  const bool nchw = layout == Layout::nchw;
  const sporkle::Conv2d conv(cpu, weights, {}, layer.options);
  const sporkle::Tensor x = cpu.tensor(nchw ? input.view() : permuted(input, {0, 2, 3, 1}));
  sporkle::Tensor y = cpu.tensor(poison(conv.output_shape(x.shape())));
  return {[=]() mutable { conv.run_into(y, x); },
          [=] { return nchw ? y.read() : Array(permuted(y.read(), {0, 3, 1, 2})); },
          conv.explain(x.shape()).choice.algorithm == "winograd"};
}

// oneDNN chooses every layout, and its reorders are not timed.
Contender with_onednn(const BenchLayer& layer, const Array& input, const Array& weights) {
  const sporkle::Conv2dOptions& options = layer.options;
  const sporkle::Padding& pad = options.padding;
  const Shape output_shape = sporkle::conv2d_output_shape(layer.input, layer.weights, options);
  Shape weights_shape = layer.weights;
  if (options.groups > 1) {
    weights_shape[0] /= options.groups;
    weights_shape.insert(weights_shape.begin(), options.groups);
  }

  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const auto describe = [](const Shape& shape, Tag tag) {
    return dnnl::memory::desc(shape, dnnl::memory::data_type::f32, tag);
  };
  const dnnl::convolution_forward::primitive_desc plan(
      engine, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_auto,
      describe(layer.input, Tag::any), describe(weights_shape, Tag::any),
      describe(output_shape, Tag::any), {options.stride.height, options.stride.width},
      {options.dilation.height - 1, options.dilation.width - 1}, {pad.top, pad.left},
      {pad.bottom, pad.right});
  const auto import = [&](const Array& array, const Shape& shape,
                          const dnnl::memory::desc& wanted) {
    dnnl::memory plain(describe(shape, shape.size() == 4 ? Tag::abcd : Tag::abcde), engine,
                       const_cast<void*>(array.data()));
    dnnl::memory preferred(wanted, engine);
    dnnl::reorder(plain, preferred).execute(stream, plain, preferred);
    stream.wait();
    return preferred;
  };
  dnnl::memory output = import(poison(output_shape), output_shape, plan.dst_desc());
  const std::unordered_map<int, dnnl::memory> arguments{
      {DNNL_ARG_SRC, import(input, layer.input, plan.src_desc())},
      {DNNL_ARG_WEIGHTS, import(weights, weights_shape, plan.weights_desc())},
      {DNNL_ARG_DST, output}};

  return {[=, convolution = dnnl::convolution_forward(plan)]() mutable {
            convolution.execute(stream, arguments);
            stream.wait();
          },
          [=]() mutable {
            Array array(output_shape);
            dnnl::memory plain(describe(output_shape, Tag::abcd), engine, array.data());
            dnnl::reorder(output, plain).execute(stream, output, plain);
            stream.wait();
            return array;
          }};
}

void take_turn(Contender& contender) {
  std::this_thread::sleep_for(kPause);
  contender.run();
  std::vector<double> seconds;
  for (const auto end = Clock::now() + kTurn; seconds.empty() || Clock::now() < end;) {
    const auto start = Clock::now();
    contender.run();
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  contender.seconds.push_back(median(seconds));
}

// Of oneDNN, Sporkle on NCHW and Sporkle on NHWC.
std::array<Timing, 3> compare(const sporkle::Device& cpu, const BenchLayer& layer) {
  if (layer.options.padding.is_same || layer.bias ||
      layer.options.activation.kind != sporkle::Activation::Kind::none) {
    throw sporkle::InputError(layer.name + ": this compares plain convolutions with explicit pads");
  }
  const Array input = random_array(layer.input);
  const Array weights = random_array(layer.weights);
  std::array contenders{with_onednn(layer, input, weights),
                        with_sporkle(cpu, layer, Layout::nchw, input, weights),
                        with_sporkle(cpu, layer, Layout::nhwc, input, weights)};
  for (int round = 0; round < kRounds; ++round) std::ranges::for_each(contenders, take_turn);

  const sporkle::Conv2d judge(cpu, weights, {}, layer.options);
  std::array<Timing, 3> timings;
  std::ranges::transform(contenders, timings.begin(), [&](const Contender& contender) {
    const sporkle::Check check = judge.check(contender.output(), input);
    if (!check.passed()) throw sporkle::Error(layer.name + ": a timed output is wrong");
    const double microseconds = median(contender.seconds) * 1e6;
    return Timing{microseconds, fmt::format("{:.0f}{} ({:.0e})", microseconds,
                                            contender.is_winograd ? "†" : "", check.error)};
  });
  return timings;
}

void compare_suite(const char* path, std::int64_t batch) {
  const sporkle::Device cpu("cpu");
  fmt::print("{}, {}; oneDNN {}.{}; batch {}\n\n", cpu.info().name, cpu.info().driver,
             dnnl::version()->major, dnnl::version()->minor, batch);
  fmt::print("| Layer | oneDNN, µs | NCHW, µs | Speed | NHWC, µs | Speed |\n");
  fmt::print("|---|--:|--:|--:|--:|--:|\n");
  std::vector<BenchLayer> layers = sporkle::load_suite(path);
  double nchw_mean = 1;
  double nhwc_mean = 1;
  for (BenchLayer& layer : layers) {
    layer.input[0] = batch;
    const auto [onednn, nchw, nhwc] = compare(cpu, layer);
    const double nchw_speed = onednn.microseconds / nchw.microseconds;
    const double nhwc_speed = onednn.microseconds / nhwc.microseconds;
    fmt::print("| {} | {} | {} | {:.2f} | {} | {:.2f} |\n", layer.name, onednn.cell, nchw.cell,
               nchw_speed, nhwc.cell, nhwc_speed);
    nchw_mean *= std::pow(nchw_speed, 1 / static_cast<double>(layers.size()));
    nhwc_mean *= std::pow(nhwc_speed, 1 / static_cast<double>(layers.size()));
  }
  fmt::print("| **Geometric mean** | | | **{:.2f}** | | **{:.2f}** |\n", nchw_mean, nhwc_mean);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
    if (argc != 2 && argc != 3)
      throw sporkle::InputError("usage: compare_onednn SUITE.json [BATCH]");
    compare_suite(argv[1], argc == 3 ? std::stoll(argv[2]) : 1);
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
