// Times "auto" and fixed devices from host array to host array, and prints a Markdown table.
// docs/performance.md gives the method.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <sporkle/sporkle.hpp>
#include <vector>

#include "common.hpp"

namespace {

using namespace sporkle::bench;
using sporkle::Array;

constexpr int kWarmUpCalls = 8;
constexpr std::chrono::milliseconds kWarmUp(100);
constexpr int kRounds = 5;
constexpr std::chrono::milliseconds kTurn(30);

struct Contender {
  sporkle::Conv2d conv;
  std::vector<double> microseconds{};
  Array output{sporkle::Shape{0}};

  void take_turn(const Array& input) {
    for (const auto end = Clock::now() + kTurn; Clock::now() < end;) {
      // The next output is likely to get this memory.
      std::memset(output.data(), 0xFF, output.values<float>().size_bytes());
      output = Array({0});
      const auto start = Clock::now();
      output = conv(input);
      microseconds.push_back(
          std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    }
  }
};

// Returns whether "auto", the last device, is within 15% or 20 us of the best of the others.
bool compare_layer(const sporkle::BenchLayer& layer, const std::vector<sporkle::Device>& devices) {
  const Array input = random_array(layer.input);
  const Array weights = random_array(layer.weights);
  std::vector<Contender> contenders;
  for (const sporkle::Device& device : devices) {
    contenders.push_back({{device, weights, {}, layer.options}});
    const auto end = Clock::now() + kWarmUp;
    for (int call = 0; call < kWarmUpCalls || Clock::now() < end; ++call)
      contenders.back().conv(input);
  }
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& contender : contenders) contender.take_turn(input);
  }

  std::vector<double> medians;
  for (const Contender& contender : contenders) {
    if (!contender.conv.check(contender.output, input).passed())
      throw sporkle::Error(layer.name + ": a wrong result");
    medians.push_back(median(contender.microseconds));
  }
  const double best = *std::min_element(medians.begin(), medians.end() - 1);
  const bool is_close = medians.back() <= std::max(best * 1.15, best + 20);
  fmt::print("| {} | {:.0f} | {} | {:.2f}{} |\n", layer.name, fmt::join(medians, " | "),
             contenders.back().conv.explain_last().device, medians.back() / best,
             is_close ? "" : ", too slow");
  static_cast<void>(std::fflush(stdout));
  return is_close;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 3) throw sporkle::InputError("usage: compare_auto SUITE.json DEVICE...");
    std::vector<std::string> names(argv + 2, argv + argc);
    names.emplace_back("auto");
    // Each in a context of its own, so that "auto" finds no device open.
    const std::vector<sporkle::Device> devices(names.begin(), names.end());
    fmt::print("| Layer | {}, µs | It chose | Over the best |\n|---|{}---|--:|\n",
               fmt::join(names, ", µs | "),
               fmt::join(std::vector<std::string>(names.size(), "--:|"), ""));
    bool all_close = true;
    for (const sporkle::BenchLayer& layer : sporkle::load_suite(argv[1]))
      all_close &= compare_layer(layer, devices);
    return all_close ? 0 : 1;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 2;
  }
}
