#include "backends/amd/recording.hpp"

#include <algorithm>
#include <optional>

#include "backends/amd/buffer.hpp"
#include "backends/amd/packets/pm4.hpp"
#include "backends/amd/packets/sdma.hpp"
#include "backends/amd/program.hpp"

namespace sporkle::amd {

// Commands come in stretches, of launches or of copies. Each begins by making the caches see what
// other engines wrote.
class Recording::Writer {
 public:
  Writer(DeviceState& state, Recording& recording) : state_(state), recording_(recording) {}

  void enter_stretch(bool is_sdma) {
    if (is_sdma_ == is_sdma) return;
    leave_stretch();
    is_sdma_ = is_sdma;
    if (is_sdma) {
      sdma::acquire(room(true));
    } else {
      pm4::acquire(pm4_, pm4::Caches::all);
    }
  }

  void leave_stretch() {
    if (is_sdma_ == true) sdma::release(room(true));
    call_pm4();
  }

  void add(const hal::Copy& copy) {
    enter_stretch(true);
    const Address source = Buffer::address_of(copy.source) + copy.source_offset;
    const Address destination = Buffer::address_of(copy.destination) + copy.destination_offset;
    for (std::size_t done = 0; done < copy.bytes; done += sdma::kMostCopyBytes) {
      sdma::copy(room(true), source + done, destination + done,
                 low(std::min<std::size_t>(copy.bytes - done, sdma::kMostCopyBytes)));
    }
    sdma::await_copies(room(true));
  }

  void add(const hal::Launch& launch) {
    enter_stretch(false);
    Arguments arguments{.first_group = low(launch.first_group),
                        .argument = launch.argument,
                        .parameters = launch.parameters};
    std::ranges::transform(launch.buffers, launch.offsets, arguments.buffers.begin(),
                           [](const hal::Buffer* buffer, std::size_t offset) {
                             return Buffer::address_of(buffer) + offset;
                           });
    const Address kept = address_of(keep<Arguments>({&arguments, 1}));
    const LoadedKernel& kernel = static_cast<const Program*>(launch.program)->kernel();
    if (state_.settings.format == Format::aql) {
      call_pm4();
      launch_by_aql(room(false), kernel, kept, low(launch.groups));
    } else {
      launch_by_pm4(pm4_, kernel, kept, low(launch.groups), state_.scratch);
      if (pm4_.size() > pm4::indirect::kSize.most() / 2) call_pm4();
    }
  }

  const std::uint64_t* add_timestamp() {
    const std::uint64_t zero = 0;
    const auto* const ticks = keep<std::uint64_t>({&zero, 1});
    if (is_sdma_ == true) {
      sdma::timestamp(room(true), address_of(ticks));
    } else {
      pm4::timestamp(pm4_, address_of(ticks));
    }
    return ticks;
  }

 private:
  static Address address_of(const void* kept) { return reinterpret_cast<Address>(kept); }

  /// Copies them to where the GPU can read them.
  template <class T>
  const T* keep(std::span<const T> values) {
    constexpr std::size_t kAlignment = 128;
    auto& memory = recording_.memory_;
    const std::size_t bytes = round_up(values.size_bytes(), kAlignment);
    if (memory.empty() || used_ + bytes > memory.back()->size()) {
      const std::size_t grown = memory.empty() ? 0 : 2 * memory.back()->size();
      memory.push_back(std::make_unique<Allocation>(state_.gpu, std::max(bytes, grown), Heap::gtt));
      used_ = 0;
    }
    auto* const kept = reinterpret_cast<T*>(memory.back()->as<std::byte>() + used_);
    std::ranges::uninitialized_copy(values, std::span(kept, values.size()));
    used_ += bytes;
    return kept;
  }

  /// For one more packet in a ring.
  Words& room(bool is_sdma) {
    std::vector<Piece>& pieces = recording_.pieces_;
    if (pieces.empty() || pieces.back().is_sdma != is_sdma || !pieces.back().called.empty() ||
        pieces.back().packets.size() + aql::kPacketWords > Ring::kMostWords) {
      pieces.push_back({is_sdma, {}});
    }
    return pieces.back().packets;
  }

  void call_pm4() {
    if (pm4_.empty()) return;
    const std::span called(keep<std::uint32_t>(pm4_), pm4_.size());
    (state_.settings.format == Format::aql ? aql::call_pm4 : pm4::call)(
        room(false), address_of(called.data()), called.size());
    recording_.pieces_.back().called = called;
    pm4_.clear();
  }

  DeviceState& state_;
  Recording& recording_;
  std::optional<bool> is_sdma_;
  Words pm4_;  ///< Not yet called.
  std::size_t used_ = 0;
};

Recording::Recording(DeviceState& state, hal::Queue queue, std::span<const hal::Command> commands,
                     hal::Timing timing)
    : queue_(queue) {
  Writer writer(state, *this);
  writer.enter_stretch(commands.empty() || std::holds_alternative<hal::Copy>(commands.front()));
  if (timing == hal::Timing::on) start_ticks_ = writer.add_timestamp();
  for (const hal::Command& command : commands)
    std::visit([&](const auto& each) { writer.add(each); }, command);
  if (timing == hal::Timing::on) end_ticks_ = writer.add_timestamp();
  writer.leave_stretch();
}

hal::Interval Recording::interval() const {
  if (start_ticks_ == nullptr) return {};
  return hal::Interval::from_ticks(*start_ticks_, *end_ticks_, 64, kTickSeconds);
}

}  // namespace sporkle::amd
