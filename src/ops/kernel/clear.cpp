#include "shaders/clear.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/math.hpp"
#include "ops/kernel/clear.hpp"

namespace sporkle::kernel {
namespace {

class HostClearing final : public hal::NativeKernel {
 public:
  static constexpr std::size_t kGroupBytes = 256 * kKiB;

  explicit HostClearing(const Clearing& clearing) : clearing_(clearing) {}

  void run(const Buffers& buffers, std::int64_t group, std::byte* /*scratch*/) const override {
    const std::size_t done = static_cast<std::size_t>(group) * kGroupBytes;
    std::memset(
        static_cast<std::byte*>(buffers[1]) + (clearing_.first_word * sizeof(std::uint32_t)) + done,
        0, std::min(kGroupBytes, clearing_.bytes - done));
  }

 private:
  Clearing clearing_;
};

}  // namespace

plan::Step Clearing::step(const hal::Capabilities& device,
                          std::vector<std::uint32_t>& frame) const {
  constexpr std::int64_t kClearingThreads = 256;
  constexpr std::int64_t kWordsEach = 4;
  const auto words = static_cast<std::int64_t>(ceil_div(bytes, sizeof(std::uint32_t)));
  plan::Step step{
      hal::GlslSource{&shaders::clear, {{"THREADS", kClearingThreads}, {"WORDS_EACH", kWordsEach}}},
      {plan::kPacked, slot},
      ceil_div(words, kClearingThreads * kWordsEach),
      device.machine.launch_seconds +
          (static_cast<double>(bytes) / device.machine.memory_bytes_per_second),
      static_cast<std::uint32_t>(frame.size())};
  frame.insert(frame.end(),
               {static_cast<std::uint32_t>(first_word), static_cast<std::uint32_t>(words)});
  if (device.code == hal::Code::native) {
    step.source = std::make_shared<HostClearing>(*this);
    step.groups = static_cast<std::int64_t>(ceil_div(bytes, HostClearing::kGroupBytes));
  }
  return step;
}

}  // namespace sporkle::kernel
