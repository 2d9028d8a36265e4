#include "tune/probe/traffic.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>

#include "core/host_memory.hpp"
#include "sporkle/error.hpp"
#include "tune/measure.hpp"
#include "tune/probe/kernels.hpp"

namespace sporkle::probing {
namespace {

constexpr std::int64_t kWordBytes = sizeof(std::uint32_t);

// Several times the largest caches, where the device and the host have the room.
std::int64_t buffer_words(const hal::Runtime& runtime) {
  const DeviceInfo& info = runtime.info();
  std::uint64_t bytes =
      std::min({(info.kind == DeviceKind::software ? 16 : 512) * kMiB,
                runtime.capabilities().max_buffer_bytes, physical_memory_bytes() / 16});
  bytes = std::min(bytes, info.memory_bytes > 0 ? info.memory_bytes / 8 : 128 * kMiB);
  return static_cast<std::int64_t>(std::bit_floor(bytes)) / kWordBytes;
}

double gbs(std::int64_t words, double seconds) {
  return static_cast<double>(words * kWordBytes) / seconds / 1e9;
}

}  // namespace

Traffic::Traffic(Rig& rig)
    : rig_(rig),
      words_({buffer_words(rig.runtime())}, DType::uint32),
      sums_(static_cast<std::size_t>(words_.size() / kLeastWords)) {
  rig.threads().run(std::ssize(sums_), [&](std::int64_t block, int /*thread*/) {
    const std::minstd_rand random(static_cast<std::uint32_t>(block) + 1);
    std::uint32_t* const first = words_.values<std::uint32_t>().data() + (block * kLeastWords);
    std::generate_n(first, kLeastWords, random);
    sums_[static_cast<std::size_t>(block)] = std::reduce(first, first + kLeastWords);
  });
  input_ = rig.upload(words_);
  output_ = rig.allocate_words(words_.size());
}

Experiment Traffic::copying() const {
  const auto is_right = [this](const Array& output, std::int64_t /*groups*/) {
    return std::memcmp(output.data(), words_.data(), output.size() * kWordBytes) == 0;
  };
  return {.name = "a copy",
          .source = copy_kernel(rig_.device()),
          .buffers = {output_.get(), input_.get()},
          .words_per_group = kCopyWords,
          .is_right = is_right,
          .bytes_per_group = 2 * kCopyWords * kWordBytes};
}

void Traffic::measure_copies(Probe& probe) {
  probe.bandwidth_gbs = gbs(2 * words_.size(), rig_.seconds(copying(), words_.size() / kCopyWords));

  hal::Runtime& runtime = rig_.runtime();
  const std::int64_t words = std::min<std::int64_t>(words_.size(), 64 * kMiB / kWordBytes);
  const ArrayView sent(words_.data(), DType::uint32, {words});
  Array received({words}, DType::uint32);
  std::ranges::fill(received.values<std::uint32_t>(), ~0U);
  rig_.checking(copying(), words / kCopyWords, [&] {
    rig_.wake();
    probe.upload_gbs = gbs(words, tuning::median_wall_seconds([&] {
                             runtime.timeline().wait(runtime.write(*output_, sent, DType::uint32));
                           }));
    probe.download_gbs =
        gbs(words, tuning::median_wall_seconds([&] { runtime.read(*output_, received); }));
  });
  rig_.require_right(copying(), received, words / kCopyWords);
}

void Traffic::measure_launches(Probe& probe) {
  constexpr std::size_t kLaunches = 101;
  const Experiment experiment = copying();
  // A CPU's launch is the waking of its threads, and one workgroup would wake none.
  const std::int64_t groups =
      rig_.device().is_host
          ? std::min<std::int64_t>(rig_.device().machine.cores, words_.size() / kCopyWords)
          : 1;
  probe.chained_launch_seconds = rig_.seconds(experiment, groups);

  const auto launch = rig_.plan(experiment, groups);
  rig_.checking(experiment, groups, [&] {
    probe.launch_seconds = tuning::median_wall_seconds(
        [&] { rig_.runtime().timeline().wait(launch->submit(experiment.buffers)); }, kLaunches);
  });
}

double Traffic::read_gbs(const hal::Buffer& buffer, std::int64_t words) {
  constexpr double kReadSeconds = 3e-4;
  constexpr std::int64_t kMostReadGroups = 8192;
  const auto is_right = [&](const Array& output, std::int64_t groups) {
    const std::uint32_t* written = output.values<std::uint32_t>().data();
    for (std::int64_t first = 0; first < groups * kReadWords; first += kReadWords) {
      std::uint32_t expected = 0;
      for (std::int64_t word = first; word < first + kReadWords; word += kLeastWords) {
        expected += sums_[static_cast<std::size_t>(word % words / kLeastWords)];
      }
      if (std::reduce(written, written + kThreads) != expected) return false;
      written += kThreads;
    }
    return true;
  };
  const auto count = static_cast<std::uint32_t>(words);
  const hal::Lease size = rig_.upload({&count, DType::uint32, {1}});
  const Experiment experiment{.name = "a sum of words",
                              .source = read_kernel(rig_.device()),
                              .buffers = {output_.get(), &buffer, size.get()},
                              .words_per_group = kThreads,
                              .is_right = is_right,
                              .bytes_per_group = kReadWords * kWordBytes};
  const std::int64_t groups = rig_.groups_for(experiment, kReadSeconds, ceil_div(words, kReadWords),
                                              std::min(kMostReadGroups, words_.size() / kThreads));
  return gbs(groups * kReadWords, rig_.seconds(experiment, groups));
}

std::vector<Probe::WorkingSet> Traffic::working_sets() {
  std::vector<Probe::WorkingSet> sets;
  for (std::int64_t words = kLeastWords; words <= words_.size(); words *= 2) {
    sets.push_back({static_cast<std::uint64_t>(words * kWordBytes), read_gbs(*input_, words)});
  }
  return sets;
}

std::vector<Probe::Memory> Traffic::memories() {
  hal::Runtime& runtime = rig_.runtime();
  hal::Residency* const residency = runtime.residency();
  if (residency == nullptr) return {};
  const std::int64_t words = std::min<std::int64_t>(words_.size(), kMemoryBytes / kWordBytes);
  const auto bytes = static_cast<std::size_t>(words * kWordBytes);

  std::vector<Probe::Memory> memories;
  for (std::size_t index = 0; const hal::Residency::Way& way : residency->ways()) {
    Probe::Memory& memory =
        memories.emplace_back(way.name, Probe::Location::unstated, way.holds_tensors);
    try {
      const hal::Residency::Placed placed = residency->allocate_by(index++, bytes);
      memory.location = placed.location;
      hal::CommandList fill = runtime.command_list();
      plan::add_copy(fill, {input_.get(), 0, placed.buffer.get(), 0, bytes}, runtime);
      runtime.record(fill)->submit();
      memory.read_gbs = read_gbs(*placed.buffer, words);
    } catch (const OutOfMemoryError&) {
      memory.read_gbs = 0;
    }
  }
  return memories;
}

}  // namespace sporkle::probing
