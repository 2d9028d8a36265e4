#include "cli/report_parts.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <span>

#include "cli/failure.hpp"
#include "cli/onnx_writer.hpp"
#include "cli/output.hpp"
#include "cli/sample_networks.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

constexpr BenchOptions kBriefSampling{.seconds = 0.02};

struct NumberMode {
  const char* name;
  DType dtype;
  Precision precision = Precision::strict;
};
constexpr NumberMode kNumberModes[] = {
    {.name = "float32", .dtype = DType::float32},
    {.name = "float16", .dtype = DType::float16},
    {.name = "fast", .dtype = DType::float32, .precision = Precision::fast}};

constexpr const char* kSmallestLayer = "one row";

// Between them, every algorithm applies. Their sizes leave partial tiles.
std::vector<BenchLayer> sample_layers() {
  const Conv2dOptions padded{.padding = 1, .layout = Layout::nhwc};
  const auto grouped = [&](std::int64_t groups) {
    Conv2dOptions options = padded;
    options.groups = groups;
    return options;
  };
  return {{.name = "3x3", .input = {2, 64, 54, 54}, .weights = {72, 64, 3, 3}, .options = padded},
          {.name = "3x3 in NCHW",
           .input = {2, 64, 54, 54},
           .weights = {72, 64, 3, 3},
           .options = {.padding = 1}},
          {.name = "depthwise",
           .input = {2, 144, 54, 54},
           .weights = {144, 1, 3, 3},
           .options = grouped(144)},
          {.name = "grouped",
           .input = {2, 128, 54, 54},
           .weights = {128, 4, 3, 3},
           .options = grouped(32)},
          {.name = kSmallestLayer,
           .input = {1, 1024, 1, 1},
           .weights = {1000, 1024, 1, 1},
           .options = {.layout = Layout::nhwc}}};
}

void print_headings() {
  print_now(fmt::format("{:<20}{:<9}{:>10}{:>10}{:>9}  {:<7}{}\n", "job", "numbers", "us",
                        "GFLOP/s", "error", "check", "kernels"));
}

Exit print_trial(const std::string& job, const NumberMode& mode,
                 const std::function<Measurement()>& measure) {
  print_now(fmt::format("{:<20}{:<9}", job, mode.name));
  Measurement result;
  if (const auto failure = attempt([&] { result = measure(); })) {
    print_now(fmt::format("FAILED: {}\n", failure->message));
    return Exit::device_failed;
  }
  const bool passed = result.check.passed();
  const auto figure = [&](double value) { return passed ? fmt::format("{:.1f}", value) : "-"; };
  print_now(fmt::format("{:>10}{:>10}{:>9.1e}  {:<7}{}{}{}\n", figure(result.seconds * 1e6),
                        figure(result.gflops()), result.check.error, passed ? "ok" : "WRONG",
                        result.choice.algorithm, result.choice.configuration.empty() ? "" : " ",
                        result.choice.configuration));
  return passed ? Exit::done : Exit::check_failed;
}

std::vector<std::string> algorithms_for(const Device& device, const BenchLayer& layer) {
  constexpr float kZero = 0;
  const ArrayView weights(&kZero, DType::float32, layer.weights, Strides(layer.weights.size()));
  const Shape& in = layer.input;
  const Shape shape = layer.options.layout == Layout::nhwc ? Shape{in[0], in[2], in[3], in[1]} : in;
  std::vector<std::string> names;
  for (const auto& [choice, seconds, refusal] :
       Conv2d(device, Array(weights, layer.dtype), {}, layer.options)
           .explain(shape, layer.dtype)
           .alternatives) {
    if (refusal.empty()) names.push_back(choice.algorithm);
  }
  return names;
}

// An algorithm runs once in each dtype, on the first layer and in the first mode that it takes.
Exit report_convolutions(const Device& device) {
  Exit status = Exit::done;
  std::set<std::pair<std::string, DType>> done;
  for (const NumberMode& mode : kNumberModes) {
    for (BenchLayer& layer : sample_layers()) {
      layer.dtype = mode.dtype;
      layer.options.precision = mode.precision;
      layer.bias = true;
      std::vector<std::string> algorithms;
      if (const auto failure = attempt([&] { algorithms = algorithms_for(device, layer); })) {
        print_now(fmt::format("{:<20}{:<9}FAILED: {}\n", layer.name, mode.name, failure->message));
        status = Exit::device_failed;
      }
      for (const std::string& algorithm : algorithms) {
        // The definition would take seconds over any of the others.
        if (algorithm == "naive" && layer.name != kSmallestLayer) continue;
        if (!done.emplace(algorithm, mode.dtype).second) continue;
        layer.options.algorithm = algorithm;
        status = std::max(status, print_trial(layer.name, mode, [&] {
                            return benchmark(device, layer, kBriefSampling);
                          }));
      }
    }
  }
  return status;
}

// In each dtype. Its inputs are random unless they are given.
Exit report_model(const Device& device, const std::string& name, const ModelSource& source,
                  const ModelShapes& inputs = {}, const ModelInputs& expected = {}) {
  Exit status = Exit::done;
  for (const NumberMode& mode : std::span(kNumberModes).first(2)) {
    const auto measure = [&] {
      const Model model = Model::from_source(device, source, {.dtype = mode.dtype});
      auto [whole, parts] = model.benchmark(inputs, kBriefSampling, expected);
      std::set<std::string> algorithms;
      for (const ModelExplanation::Step& step : parts.steps) {
        if (step.flop_count > 0) algorithms.insert(step.choice.algorithm);
      }
      whole.choice = {fmt::to_string(fmt::join(algorithms, ", ")), ""};
      return whole;
    };
    status = std::max(status, print_trial(name, mode, measure));
  }
  return status;
}

// Against the CPU's product in float64, whose kernel is none of these.
Exit report_product(const Device& device, const std::string& name, const Shape& a_shape,
                    const Shape& b_shape) {
  const auto waves = [](const Shape& shape) {
    Array array(shape);
    for (double index = 0; float& value : array.values<float>())
      value = static_cast<float>(std::sin(std::pow(++index, 2)));
    return array;
  };
  const Array a = waves(a_shape);
  const Array b = waves(b_shape);
  const Array right(gemm(Device("cpu"), Array(a, DType::float64), b), DType::float32);
  OnnxWriter net;
  const std::string a_name = net.input(a_shape);
  const std::string b_name = net.input(b_shape);
  const std::string output = net.node("MatMul", {a_name, b_name});
  return report_model(device, name, net.finish(output), {{a_name, a.view()}, {b_name, b.view()}},
                      {{output, right}});
}

}  // namespace

Exit report_algorithms(const Device& device) {
  print_headings();
  return std::max({report_convolutions(device),
                   report_product(device, "24 of 250x250x72", {24, 250, 72}, {24, 72, 250}),
                   report_product(device, "2 of 1x1000x1000", {2, 1, 1000}, {2, 1000, 1000})});
}

Exit report_networks(const Device& device) {
  print_headings();
  Exit status = Exit::done;
  for (const auto& [name, make] : sample_networks())
    status = std::max(status, report_model(device, name, make()));
  return status;
}

}  // namespace sporkle::cli
