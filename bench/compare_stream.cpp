// Times streams from host memory to host memory: against a serial loop and the limit that the
// slowest stage sets, and with the CPU added to a GPU. It prints Markdown tables;
// docs/performance.md gives the method.
#include <fmt/format.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <set>

#include "common.hpp"
#include "core/shape.hpp"
#include "os/cpu.hpp"
#include "runtime/device.hpp"

namespace {

using namespace sporkle;
using namespace sporkle::bench;

constexpr int kRounds = 5;
// A prime above the slots of any lane, so that a slot's stale contents are never the right answer.
constexpr std::int64_t kDistinctBatches = 17;

std::size_t bytes_of(const ArrayView& values) {
  return byte_count(values.shape(), values.dtype());
}

// A job's batches differ in the first channel of each image, which changes every output.
void copy_first_channels(const ArrayView& batch, void* destination) {
  const ImageAxes strides = ImageAxes::from(batch.strides(), Layout::nchw);
  for (std::int64_t first = 0; first < batch.size(); first += strides.batch) {
    std::copy_n(static_cast<const float*>(batch.data()) + first, strides.channels,
                static_cast<float*>(destination) + first);
  }
}

// A convolution, some batches for it, and each device's outputs for those, checked against float64.
// A plan always gives the same bits, so every timed output must equal one of these.
class Job {
 public:
  Job(const BenchLayer& layer, const std::vector<Device>& devices)
      : weights_(random_array(layer.weights)), conv(devices.front(), weights_, {}, layer.options) {
    const Array common = random_array(layer.input);
    for (std::int64_t batch = 0; batch < kDistinctBatches; ++batch) {
      copy_first_channels(random_array(layer.input), inputs_.emplace_back(common.view()).data());
    }
    views_.assign(inputs_.begin(), inputs_.end());
    for (const Device& device : devices) {
      const Conv2d there(device, weights_, {}, layer.options);
      for (const Array& input : inputs_) {
        outputs_.push_back(there(input));
        if (!there.check(outputs_.back(), input).passed())
          throw Error(layer.name + ": a wrong result");
      }
    }
  }

  [[nodiscard]] const ArrayView& input(std::int64_t batch) const {
    return views_.at(batch % kDistinctBatches);
  }
  [[nodiscard]] std::size_t output_bytes() const { return bytes_of(outputs_.front()); }

  void require_right(std::int64_t batch, const void* output) {
    for (std::size_t known = batch % kDistinctBatches; known < outputs_.size();
         known += kDistinctBatches) {
      if (equals(outputs_[known], static_cast<const std::byte*>(output))) return;
    }
    throw Error(fmt::format("batch {} is wrong", batch));
  }

 private:
  bool equals(const Array& expected, const std::byte* output) {
    constexpr std::size_t kPart = 128 * kKiB;
    const std::size_t bytes = output_bytes();
    std::atomic<bool> differs = false;
    threads_.run(
        static_cast<std::int64_t>(ceil_div(bytes, kPart)), [&](std::int64_t part, int /*thread*/) {
          const std::size_t at = static_cast<std::size_t>(part) * kPart;
          const std::byte* const wanted = static_cast<const std::byte*>(expected.data()) + at;
          if (!differs && std::memcmp(wanted, output + at, std::min(kPart, bytes - at)) != 0)
            differs = true;
        });
    return !differs;
  }

  ThreadPool threads_{std::max(os::usable_cpus() / 2, 1)};
  Array weights_;
  std::vector<Array> inputs_;
  std::vector<ArrayView> views_;
  std::vector<Array> outputs_;

 public:
  const Conv2d conv;
};

// These three return microseconds per batch.

double serial_loop(Job& job, std::int64_t batches) {
  double total = 0;
  for (std::int64_t batch = 0; batch < batches; ++batch) {
    Array output({0});
    total += microseconds_of([&] { output = job.conv(job.input(batch)); });
    job.require_right(batch, output.data());
  }
  return total / static_cast<double>(batches);
}

enum class Filling : std::uint8_t {
  copied,
  /// As if another device wrote the slots: the host changes only what differs from their last
  /// batch.
  free,
};

class Pump {
 public:
  Pump(const Job& job, const StreamOptions& options, Filling filling)
      : stream(job.conv.stream(options)), job_(job), filling_(filling) {}

  double run(std::int64_t batches, const std::function<void(const Stream::Result&)>& consume) {
    std::int64_t submitted = 0;
    const auto produce = [&] {
      submit(job_.input(submitted));
      return ++submitted < batches;
    };
    return microseconds_of([&] { stream.run(produce, consume); }) / static_cast<double>(batches);
  }

  const Stream stream;

 private:
  void submit(const ArrayView& input) {
    if (filling_ == Filling::copied) {
      stream.push(input);
      return;
    }
    Stream::Slot slot = stream.acquire(input.shape());
    if (filled_.insert(slot.data()).second) std::memcpy(slot.data(), input.data(), bytes_of(input));
    copy_first_channels(input, slot.data());
    slot.submit();
  }

  const Job& job_;
  Filling filling_;
  std::set<const void*> filled_;
};

// With no kernel between them, and nothing to wait for.
double copies_both_ways(const Device& device, std::size_t up_bytes, std::size_t down_bytes) {
  constexpr int kCopies = 50;
  hal::Runtime& runtime = detail::runtime_of(device);
  const hal::Lease buffers[] = {runtime.allocate(up_bytes, "a copy"),
                                runtime.allocate(down_bytes, "a copy")};
  const auto source = runtime.allocate_mapped(up_bytes, hal::Memory::upload, "a copy");
  const auto destination = runtime.allocate_mapped(down_bytes, hal::Memory::download, "a copy");
  const auto record = [&](const hal::Copy& copy, hal::Queue queue) {
    hal::CommandList commands = runtime.command_list();
    commands.add(copy);
    return runtime.record(commands, hal::Timing::off, queue);
  };
  const auto up = record({source.get(), 0, buffers[0].get(), 0, up_bytes}, hal::Queue::upload);
  const auto down =
      record({buffers[1].get(), 0, destination.get(), 0, down_bytes}, hal::Queue::download);
  device.synchronize();
  const auto copy_all = [&] {
    for (int copy = 0; copy < kCopies; ++copy) {
      up->submit();
      down->submit();
    }
    up->wait();
    down->wait();
  };
  copy_all();
  return microseconds_of(copy_all) / kCopies;
}

// The kernel's width is the one that makes computing take about as long as a transfer on this
// device.
std::pair<BenchLayer, Measurement> balanced_layer(const Device& device) {
  std::vector<std::pair<BenchLayer, Measurement>> trials;
  for (std::int64_t width = 1;
       trials.empty() || trials.back().second.seconds < trials.back().second.upload_seconds;
       width += 2) {
    const BenchLayer layer{fmt::format("16x64x56x56, 64 of 3x{}", width),
                           {16, 64, 56, 56},
                           {64, 64, 3, width},
                           {.padding = Padding::same()}};
    trials.emplace_back(layer, benchmark(device, layer));
  }
  return std::ranges::min(trials, {}, [](const auto& trial) {
    const Measurement& times = trial.second;
    return std::abs(times.seconds - std::midpoint(times.upload_seconds, times.download_seconds));
  });
}

void compare_with_serial(const Device& device) {
  constexpr std::int64_t kBatches = 150;
  const auto [layer, alone] = balanced_layer(device);
  Job job(layer, {device});
  const std::size_t bytes = job.output_bytes();
  Array outputs({kBatches, static_cast<std::int64_t>(bytes)}, DType::uint8);
  const auto place = [&](std::int64_t batch) {
    return static_cast<std::byte*>(outputs.data()) + (batch * bytes);
  };
  Pump pump(job, {}, Filling::copied);

  std::vector<double> serial;
  std::vector<double> copies;
  std::vector<double> streamed;
  for (std::int64_t round = 0; round < kRounds; ++round) {
    serial.push_back(serial_loop(job, kBatches));
    copies.push_back(copies_both_ways(device, bytes_of(job.input(0)), bytes));
    std::memset(outputs.data(), 0xFF, bytes_of(outputs));
    streamed.push_back(pump.run(kBatches, [&](const Stream::Result& result) {
      result.read_into(place(result.batch() % kBatches), bytes);
    }));
    for (std::int64_t batch = 0; batch < kBatches; ++batch) job.require_right(batch, place(batch));
  }
  const double limit = std::max(median(copies), alone.seconds * 1e6);
  fmt::print(
      "| {} | {} | {:.0f}, {:.0f}, {:.0f} | {:.0f} | {:.0f} | {:.0f} | {} | {:.2f} | {:.0f}% |\n",
      device.info().id, layer.name, alone.upload_seconds * 1e6, alone.seconds * 1e6,
      alone.download_seconds * 1e6, median(copies), median(serial), median(streamed),
      pump.stream.shares().front().slots, median(serial) / median(streamed),
      100 * limit / median(streamed));
}

void compare_with_cpu(const Device& gpu, const Device& cpu, const BenchLayer& layer) {
  constexpr std::int64_t kBatches = 15 * kDistinctBatches;
  constexpr int kTurns = 15;
  Job job(layer, {gpu, cpu});
  const auto check = [&](const Stream::Result& result) {
    job.require_right(result.batch(), result.output().data());
  };
  fmt::print("| {} |", layer.name);
  for (const Filling filling : {Filling::copied, Filling::free}) {
    Pump alone(job, {}, filling);
    Pump together(job, {.devices = {gpu, cpu}}, filling);
    std::vector<double> times;
    std::vector<double> speeds;
    for (int turn = 0; turn < kTurns; ++turn) {
      times.push_back(alone.run(kBatches, check));
      speeds.push_back(times.back() / together.run(kBatches, check));
    }
    const auto share =
        static_cast<double>(together.stream.shares().back().batches) / (kTurns * kBatches);
    fmt::print(" {:.0f} | {:.0f}% | {:.2f} |", median(times), 100 * share, median(speeds));
  }
  fmt::print("\n");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 3) throw InputError("usage: compare_stream SUITE.json GPU...");
    static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
    const Context context;
    fmt::print(
        "| Device | Layer | Up, compute, down, µs | Copies both ways, µs | Serial, µs | Stream, µs "
        "| Slots | Speed | Of the limit |\n"
        "|---|---|--:|--:|--:|--:|--:|--:|--:|\n");
    for (const std::string& name : std::vector<std::string>(argv + 2, argv + argc))
      compare_with_serial(context.device(name));
    fmt::print(
        "\n| Layer | Copied in: µs | The CPU's share | Speed | Filled for free: µs | The CPU's "
        "share | Speed |\n|---|--:|--:|--:|--:|--:|--:|\n");
    for (const BenchLayer& layer : load_suite(argv[1]))
      compare_with_cpu(context.device(argv[2]), context.device("cpu"), layer);
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 2;
  }
}
