#include "device/runtime.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "device/shader_text.hpp"

namespace sporkle::hal {
namespace {

// The device is shared with other programs, so the pool holds on to little of it.
std::size_t max_idle_bytes(const DeviceInfo& info) {
  return std::clamp<std::size_t>(info.memory_bytes / 16, 64 * kMiB, 4096 * kMiB);
}

template <class Allocate>
auto allocating(const Runtime& runtime, std::size_t bytes, std::string_view what,
                Allocate allocate) {
  try {
    return allocate();
  } catch (const OutOfMemoryError& error) {
    fail<OutOfMemoryError>("{} needs {}, and {} has not that much free ({})", what,
                           format_bytes(bytes), runtime.info().id, error.what());
  }
}

}  // namespace

Runtime::Runtime(const Adapter& adapter, const Warn& warn, std::shared_ptr<ThreadPool> threads)
    : threads_(std::move(threads)),
      info_(adapter.info),
      capabilities_(adapter.capabilities),
      device_(adapter.open()),
      timelines_{Timeline(*device_, Queue::compute, info_.id, capabilities_.patience_seconds),
                 Timeline(*device_, Queue::upload, info_.id, capabilities_.patience_seconds),
                 Timeline(*device_, Queue::download, info_.id, capabilities_.patience_seconds)},
      pool_(*device_, timelines_, caches_, capabilities_.max_buffer_bytes, max_idle_bytes(info_),
            [this, warn](std::string_view spill) {
              if (warn) warn(fmt::format("{}: {}", info_.id, spill));
            }),
      staging_(*device_, timeline(), pool_) {}

Lease Runtime::allocate(std::size_t bytes, std::string_view what, Lifetime lifetime) {
  require_fits(info_, capabilities_, bytes, what);
  return allocating(*this, bytes, what, [&] { return pool_.acquire(bytes, lifetime); });
}

Lease Runtime::allocate_tensor(std::size_t bytes, Memory memory) {
  if (bytes > capabilities_.max_allocation_bytes()) {
    fail<OutOfMemoryError>("a tensor needs {}, and one buffer on {} holds at most {}",
                           format_bytes(bytes), info_.id,
                           format_bytes(capabilities_.max_allocation_bytes()));
  }
  if (!capabilities_.unified_memory || capabilities_.is_host) memory = Memory::device;
  return allocating(*this, bytes, "a tensor",
                    [&] { return pool_.acquire(bytes, Lifetime::brief, memory); });
}

std::unique_ptr<Buffer> Runtime::allocate_mapped(std::size_t bytes, Memory memory,
                                                 std::string_view what) {
  require_fits(info_, capabilities_, bytes, what);
  return allocating(*this, bytes, what, [&] {
    return pool_.allocate_mapped(round_up(std::max<std::size_t>(bytes, 1), kBufferGrain), memory);
  });
}

std::optional<std::string> Runtime::loss() try {
  device_->completed(Queue::compute);
  return std::nullopt;
} catch (const DeviceError& error) {
  return error.what();
}

std::shared_ptr<const Program> Runtime::compile(const Source& source) {
  const auto* const glsl = std::get_if<GlslSource>(&source);
  if (glsl == nullptr) return device_->compile(source);

  if (auto known = programs_.find(*glsl)) return known;
  const Narrowed fitted = capabilities_.code == Code::glsl
                              ? narrowed(*glsl, capabilities_.max_threads)
                              : Narrowed{*glsl};
  std::shared_ptr<Program> program = retrying([&] { return device_->compile(fitted.source); });
  program->parts = fitted.parts;
  program->read_only = read_only_slots(*glsl);
  if (program->compiled_from_source) ++shaders_compiled_;
  return programs_.insert(*glsl, std::move(program));
}

CommandList Runtime::command_list() const {
  return CommandList(capabilities_.max_submission_seconds);
}

std::unique_ptr<Replay> Runtime::record(const CommandList& commands, Timing timing, Queue queue) {
  return retrying(
      [&] { return std::make_unique<Replay>(*device_, timeline(queue), commands, timing); });
}

std::unique_ptr<Replay> Runtime::start(const CommandList& commands) {
  return Replay::start(timeline(), commands, [this](std::span<const Command> submission) {
    return retrying([&] { return device_->record(Queue::compute, submission, Timing::off); });
  });
}

Fence Runtime::run_timed(const Replay::Next& next) {
  const Timing timing = capabilities_.has_timestamps ? Timing::on : Timing::off;
  const auto record = [&](std::span<const Command> submission) {
    return retrying([&] { return device_->record(Queue::compute, submission, timing); });
  };
  return Replay::run_timed(timeline(), next, record, timing);
}

Fence Runtime::write(const Buffer& buffer, const ArrayView& values, DType dtype, IfBusy if_busy) {
  const auto becomes_idle = [&] {
    const Fence earlier = timeline().last_submitted();
    if (if_busy == IfBusy::wait) timeline().wait(earlier);
    return timeline().has_passed(earlier);
  };
  if (capabilities_.is_host || (reaches(buffer) && becomes_idle())) {
    copy_elements(values, 0, values.size(), buffer.mapping(), dtype, *threads_);
    buffer.flush(byte_count(values.shape(), dtype));
    return 0;
  }
  const auto elements = [&](std::size_t bytes) {
    return static_cast<std::int64_t>(bytes / size_of(dtype));
  };
  return staging_.upload(buffer, byte_count(values.shape(), dtype),
                         [&](std::byte* mapped, std::size_t offset, std::size_t bytes) {
                           copy_elements(values, elements(offset), elements(bytes), mapped, dtype,
                                         *threads_);
                         });
}

void Runtime::read(const Buffer& buffer, Array& values) {
  read(buffer, values.data(), byte_count(values.shape(), values.dtype()));
}

void Runtime::read(const Buffer& buffer, void* destination, std::size_t bytes) {
  if (bytes == 0) return;
  const auto take = [&](const std::byte* mapped, std::size_t offset, std::size_t part) {
    copy_bytes(mapped, part, static_cast<std::byte*>(destination) + offset, *threads_);
  };
  if (capabilities_.is_host) {
    take(buffer.mapping(), 0, bytes);
  } else if (reaches(buffer) && buffer.is_cached()) {
    timeline().wait(timeline().last_submitted());
    buffer.invalidate(bytes);
    take(buffer.mapping(), 0, bytes);
  } else {
    staging_.download(buffer, bytes, take);
  }
}

}  // namespace sporkle::hal
