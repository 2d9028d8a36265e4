// Prints the microseconds that C++ takes for the calls that python_overhead.py makes from Python.
#include <fmt/format.h>

#include <cstdio>

#include "common.hpp"

int main(int argc, char** argv) {
  using namespace sporkle;
  using namespace sporkle::bench;
  try {
    if (argc != 2) throw InputError("usage: time_calls DEVICE");
    const Device device(argv[1]);
    const Array input = random_array({1, 1, 8, 8});
    const ArrayView view = input;
    const Tensor tensor = device.tensor(input);
    const Conv2d conv(device, random_array({1, 1, 3, 3}));
    const auto time = [](const auto& call) {
      constexpr int kCalls = 200;
      std::vector<double> samples(51);
      for (double& sample : samples) {
        sample = microseconds_of([&] {
          for (int count = 0; count < kCalls; ++count) call();
        });
      }
      return median(samples) / kCalls;
    };
    fmt::print("{} {}\n", time([&] { conv(view); }), time([&] { conv(tensor); }));
    return conv.check(conv(input), input).passed() ? 0 : 1;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 2;
  }
}
