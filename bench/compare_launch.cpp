// Times the smallest launches and the cost of waiting, beside CUDA's where its driver is installed,
// and prints a Markdown table. docs/performance.md gives the method.
#include <fmt/format.h>

#include <cstdio>
#include <ctime>
#include <limits>
#include <optional>

#include "common.hpp"
#include "core/shared_library.hpp"

namespace {

using namespace sporkle;
using namespace sporkle::bench;

constexpr int kRounds = 9;
constexpr int kCallsPerTurn = 500;
constexpr int kChain = 200;

// The driver's own API, so that no runtime or framework adds to its time.
class Cuda {
 public:
  Cuda() {
    constexpr const char* kEmptyKernel =
        ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry empty() { ret; }\n";
    void* context = nullptr;
    void* module = nullptr;
    call("cuInit", 0U);
    call("cuDevicePrimaryCtxRetain", &context, 0);
    call("cuCtxSetCurrent", context);
    call("cuModuleLoadData", &module, kEmptyKernel);
    call("cuModuleGetFunction", &kernel_, module, "empty");
    call("cuStreamCreate", &stream_, 1U);
  }

  void launch_and_synchronize() const {
    if (launch_(kernel_, 1, 1, 1, 32, 1, 1, 0, stream_, nullptr, nullptr) != 0 ||
        synchronize_(stream_) != 0) {
      throw DeviceError("a CUDA launch failed");
    }
  }

 private:
  using Launch = int (*)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                         unsigned, void*, void**, void**);
  using Synchronize = int (*)(void*);

  template <class... Args>
  void call(const char* name, Args... args) const {
    if (library_.function<int (*)(Args...)>(name)(args...) != 0)
      throw DeviceError(fmt::format("{} failed", name));
  }

  SharedLibrary library_{"libcuda.so.1"};
  Launch launch_ = library_.function<Launch>("cuLaunchKernel");
  Synchronize synchronize_ = library_.function<Synchronize>("cuStreamSynchronize");
  void* kernel_ = nullptr;
  void* stream_ = nullptr;
};

void poison(Tensor& tensor) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  tensor.write({&nan, DType::float32, tensor.shape(), Strides(tensor.shape().size(), 0)});
}

void require_right(const Conv2d& conv, const Tensor& output, const Tensor& input) {
  if (!conv.check(output.read(), input.read()).passed()) throw Error("a wrong result");
}

template <class Action>
void take_turn(std::vector<double>& samples, int calls, const Action& action) {
  for (int call = 0; call < calls; ++call) samples.push_back(microseconds_of(action));
}

// The share of one core that the process uses while it waits for about a second of work.
double cores_while_waiting(const Device& device) {
  const Conv2d conv(device, random_array({128, 128, 9, 9}));
  const Tensor input = device.tensor(random_array({1, 128, 264, 264}));
  Tensor output = conv(input);
  output.wait();
  const double one = microseconds_of([&] {
    conv.run_into(output, input);
    output.wait();
  });
  for (int queued = 0; queued * one < 1e6; ++queued) conv.run_into(output, input);
  const std::clock_t before = std::clock();
  const double waited = microseconds_of([&] { output.wait(); });
  return static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC * 1e6 / waited;
}

void compare(const Device& device, const std::optional<Cuda>& cuda) {
  const Shape shape{1, 1, 8, 8};
  Array weights = random_array({1, 1, 3, 3}, 0.01F);
  weights.values<float>()[4] =
      1;  // Near the identity, so that a long chain neither dies nor overflows.
  Conv2d conv(device, weights, {}, {.padding = 1});
  conv.tune(shape);
  std::vector tensors{device.tensor(random_array(shape))};
  const Sequence chain([&] {
    for (int link = 0; link < kChain; ++link) tensors.push_back(conv(tensors.back()));
  });
  Tensor output = device.empty(shape);

  std::vector<double> single;
  std::vector<double> chained;
  std::vector<double> peer;
  for (int round = 0; round < kRounds; ++round) {
    poison(output);
    std::for_each(tensors.begin() + 1, tensors.end(), poison);
    take_turn(chained, kCallsPerTurn / 5, [&] {
      chain.run();
      tensors.back().wait();
    });
    take_turn(single, kCallsPerTurn, [&] {
      conv.run_into(output, tensors.front());
      output.wait();
    });
    if (cuda) take_turn(peer, kCallsPerTurn, [&] { cuda->launch_and_synchronize(); });
    require_right(conv, output, tensors.front());
    for (std::size_t link = 1; link < tensors.size(); ++link)
      require_right(conv, tensors[link], tensors[link - 1]);
  }

  fmt::print(
      "| {} | {:.1f} | {} | {:.2f} | {:.0f}% |\n", device.info().id, median(single),
      cuda ? fmt::format("{:.1f} | {:.2f}", median(peer), median(single) / median(peer)) : " | ",
      median(chained) / kChain, 100 * cores_while_waiting(device));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw InputError("usage: compare_launch DEVICE...");
    std::optional<Cuda> cuda;
    try {
      cuda.emplace();
    } catch (const DeviceError& error) {
      fmt::print(stderr, "without CUDA: {}\n", error.what());
    }
    fmt::print(
        "| Device | Call to result, µs | CUDA, µs | Over CUDA | In a sequence, µs | A core, while "
        "waiting |\n"
        "|---|--:|--:|--:|--:|--:|\n");
    for (const std::string& name : std::vector<std::string>(argv + 1, argv + argc))
      compare(Device(name), cuda);
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 2;
  }
}
