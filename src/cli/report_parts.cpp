#include "cli/report_parts.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <limits>
#include <set>
#include <span>

#include "cli/failure.hpp"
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
                 const std::function<std::optional<Measurement>()>& measure) {
  print_now(fmt::format("{:<20}{:<9}", job, mode.name));
  std::optional<Measurement> measured;
  if (const auto failure = attempt([&] { measured = measure(); })) {
    print_now(fmt::format("FAILED: {}\n", failure->message));
    return Exit::device_failed;
  }
  if (!measured) {
    print_now("does not apply\n");
    return Exit::done;
  }
  const Measurement& result = *measured;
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

// In each dtype.
Exit report_model(const Device& device, const std::string& name, const ModelSource& source) {
  Exit status = Exit::done;
  for (const NumberMode& mode : std::span(kNumberModes).first(2)) {
    const auto measure = [&] {
      const Model model = Model::from_source(device, source, {.dtype = mode.dtype});
      auto [whole, parts] = model.benchmark({}, kBriefSampling);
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

Array waves(const Shape& shape, DType dtype) {
  Array array(shape);
  for (double index = 0; float& value : array.values<float>())
    value = static_cast<float>(std::sin(std::pow(++index, 2)));
  return {array, dtype};
}

// It is timed by the host, and checked as the 1x1 convolution that it equals. Nothing is returned
// if the device has no such algorithm for this dtype.
std::optional<Measurement> measure_product(const Device& device, const char* algorithm,
                                           std::int64_t m, DType dtype) {
  constexpr std::int64_t kN = 520;
  constexpr std::int64_t kK = 264;
  constexpr int kRuns = 8;
  const Array a = waves({m, kK}, dtype);
  const Array b = waves({kN, kK}, dtype);
  const Tensor left = device.tensor(a);
  const Tensor right = device.tensor(b);
  Tensor output = device.empty({m, kN}, dtype);
  const auto multiply = [&] {
    gemm_into(output, left, right, {}, {.transpose_b = true, .algorithm = algorithm});
  };
  try {
    multiply();
  } catch (const InputError&) {
    return std::nullopt;
  }
  constexpr float kPoison = std::numeric_limits<float>::quiet_NaN();
  output.write(ArrayView(&kPoison, DType::float32, output.shape(), {0, 0}));
  device.synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < kRuns; ++run) multiply();
  device.synchronize();
  Measurement result{.choice = {algorithm, ""}, .check = {}};
  result.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kRuns;
  result.flop_count = 2.0 * static_cast<double>(m * kN * kK);
  const Array sums = output.read();
  result.check =
      Conv2d(Device("cpu"), {b.data(), dtype, {kN, kK, 1, 1}}, {}, {.layout = Layout::nhwc})
          .check({sums.data(), dtype, {1, m, kN}}, {a.data(), dtype, {1, m, kK}});
  return result;
}

Exit report_products(const Device& device) {
  Exit status = Exit::done;
  for (const NumberMode& mode : std::span(kNumberModes).first(2)) {
    for (const auto& product : {std::pair("tiled", 500), {"matrix-tiled", 500}, {"gemv", 1}}) {
      const auto measure = [&] {
        return measure_product(device, product.first, product.second, mode.dtype);
      };
      status = std::max(status, print_trial(std::string("gemm ") + product.first, mode, measure));
    }
  }
  return status;
}

}  // namespace

Exit report_algorithms(const Device& device) {
  print_headings();
  return std::max({report_convolutions(device), report_products(device)});
}

Exit report_networks(const Device& device) {
  print_headings();
  Exit status = Exit::done;
  for (const auto& [name, make] : sample_networks())
    status = std::max(status, report_model(device, name, make()));
  return status;
}

}  // namespace sporkle::cli
