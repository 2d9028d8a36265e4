// The interface that a backend implements: memory, programs, recorded commands and a timeline.
// It knows no operator, and a new operator adds nothing to it.
//
// On each of a device's queues, commands run as if in the order submitted, and each sees all that
// earlier ones wrote. Every method may be called from several threads at once. Whoever submits work
// keeps its buffers, programs and recording alive until it has completed, and destroys them before
// the device; Runtime sees to both.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "core/pinned.hpp"
#include "device/capabilities.hpp"
#include "device/residency.hpp"
#include "device/source.hpp"

namespace sporkle::hal {

/// The last two take only copies. A device that lacks them runs their work on the first, and may
/// give all three one timeline.
enum class Queue : std::uint8_t { compute, upload, download };
constexpr std::size_t kQueues = 3;

/// A point on a queue's timeline, which rises with each submission. Zero has always passed.
using Fence = std::uint64_t;

/// Work that a submission waits for, and whose writes it then sees.
struct Dependency {
  Queue queue = Queue::compute;
  Fence fence = 0;
};

/// With unified memory, kernels take all three at full speed.
enum class Memory : std::uint8_t {
  device,    ///< For kernels: the fastest that there is. Unified memory may be mapped.
  upload,    ///< Mapped; the host writes it, and copies read it.
  download,  ///< Mapped; copies write it, and the host reads it.
};

/// Backends derive from it. As it is, it lends the caller's memory to a device that `is_host`.
class Buffer : Pinned {
 public:
  explicit Buffer(std::size_t size, void* mapping = nullptr);
  virtual ~Buffer() = default;

  [[nodiscard]] std::size_t size() const { return size_; }

  /// Null if the host cannot reach the memory.
  [[nodiscard]] std::byte* mapping() const { return static_cast<std::byte*>(mapping_); }

  /// Whether the host reads the mapping as fast as its own memory.
  [[nodiscard]] virtual bool is_cached() const { return true; }

  /// Only Memory::upload is sure to be coherent. The host flushes the first `bytes` of any other
  /// mapping once it has written them, and invalidates them before it reads what the device wrote.
  virtual void flush(std::size_t /*bytes*/) const {}
  virtual void invalidate(std::size_t /*bytes*/) const {}

  /// Never zero and, unlike the address, never reused.
  [[nodiscard]] std::uint64_t id() const { return id_; }

 protected:
  void set_mapping(void* mapping) { mapping_ = mapping; }

 private:
  std::size_t size_;
  void* mapping_;
  std::uint64_t id_;
};

/// Some of a kernel's bindings.
using Slots = std::bitset<baseline::kBuffers>;

/// How long some of a program's workgroups took, beside the cost model's time for them.
struct alignas(2 * sizeof(float)) Observation {
  float predicted_seconds = 0;  ///< Zero if nothing has been observed.
  float seconds = 0;
};

/// What a driver's compiler says of a program. Each driver counts in its own way.
struct Statistics {
  std::uint64_t instructions = 0;
  std::uint64_t spills = 0;         ///< Of registers, to memory.
  std::uint64_t private_bytes = 0;  ///< Memory for those, and for arrays that are not in registers.

  [[nodiscard]] bool has_spilled() const { return spills > 0 || private_bytes > 0; }
};

class Program : Pinned {
 public:
  virtual ~Program() = default;

  mutable std::atomic<Observation> observed{};  ///< Plans size their submissions by it.
  std::optional<Statistics> statistics;         ///< Only if the driver counts spills.
  bool compiled_from_source = false;
  bool is_whole = false;  ///< As GlslSource::is_whole.
  Slots read_only;        ///< The bindings that it is known never to write.
  /// Each of its source's workgroups is launched as so many narrower ones, along y.
  std::uint32_t parts = 1;
};

/// A kernel's buffers by binding. Those that it does not use may be null.
using Bindings = std::array<const Buffer*, baseline::kBuffers>;

/// The byte at which each binding begins in its buffer: a multiple of kBufferGrain, and less than
/// the buffer's size.
using Offsets = std::array<std::size_t, baseline::kBuffers>;

/// How many bytes of each binding a launch may touch. Zero is all up to the buffer's end.
using Extents = std::array<std::size_t, baseline::kBuffers>;

/// Runs the workgroups from `first_group` on.
struct Launch {
  const Program* program = nullptr;
  Bindings buffers{};
  std::int64_t first_group = 0;
  std::int64_t groups = 0;
  std::uint32_t argument = 0;                 ///< The prelude's `launch_argument`.
  std::array<std::uint32_t, 2> planes{1, 1};  ///< Workgroups along y and z, for a whole shader.
  Offsets offsets{};
  Parameters parameters{};
  Extents extents{};

  /// The bytes of a binding that is not null.
  [[nodiscard]] std::size_t bytes_of(std::size_t slot) const {
    return extents[slot] != 0 ? extents[slot] : buffers[slot]->size() - offsets[slot];
  }

  /// What prelude.glsl declares as `launch_words`.
  using Words = std::array<std::uint32_t, 16>;
  [[nodiscard]] Words words() const;
};

/// Unless memory is unified, at least one of the buffers is Memory::device.
struct Copy {
  const Buffer* source = nullptr;
  std::size_t source_offset = 0;
  const Buffer* destination = nullptr;
  std::size_t destination_offset = 0;
  std::size_t bytes = 0;
};

using Command = std::variant<Launch, Copy>;

enum class Timing : std::uint8_t { off, on };

/// Seconds on a device's own clock.
struct Interval {
  double start = 0;
  double end = 0;

  /// From a counter of so many `bits`. The clock may wrap between intervals, but not within one.
  static Interval from_ticks(std::uint64_t start, std::uint64_t end, unsigned bits,
                             double tick_seconds);

  [[nodiscard]] double seconds() const { return end - start; }
};

/// Commands in the driver's own form, for one queue. It may be submitted again while it is still
/// running, unless it is timed and only copies.
class Recording : Pinned {
 public:
  virtual ~Recording() = default;

  /// With Timing::on, when the last submission ran, once it has completed.
  [[nodiscard]] virtual Interval interval() const = 0;
};

class Device : Pinned {
 public:
  virtual ~Device() = default;

  /// Throws OutOfMemoryError rather than ask for slower memory. `bytes` is not zero.
  virtual std::unique_ptr<Buffer> allocate(std::size_t bytes, Memory memory) = 0;

  /// The source is of the kind that the device's capabilities name.
  virtual std::unique_ptr<Program> compile(const Source& source) = 0;

  virtual std::unique_ptr<Recording> record(Queue queue, std::span<const Command> commands,
                                            Timing timing) = 0;

  virtual Fence submit(Recording& recording, Dependency after) = 0;

  /// The last fence that has passed. Throws DeviceError only if the device is lost.
  virtual Fence completed(Queue queue) = 0;

  /// Sleeps until the fence has passed, or the time is up.
  virtual void wait(Queue queue, Fence fence, std::chrono::nanoseconds timeout) = 0;

  /// Work that has not finished is about to lose its memory. Unless its driver keeps that
  /// safe, a backend must hold on to the memory until the work ends, or else stop the work and fail
  /// from then on.
  virtual void abandon() noexcept {}

  /// Null if there is only one kind of memory.
  virtual Residency* residency() { return nullptr; }
};

}  // namespace sporkle::hal
