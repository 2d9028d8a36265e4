#include "ops/kernel/code.hpp"

#include <exception>
#include <string>
#include <utility>

#include "core/interrupt.hpp"
#include "core/text.hpp"

namespace sporkle::kernel {
namespace {

// An exception cannot pass through compiled C, so it waits here until that has returned.
thread_local std::exception_ptr interruption;

bool is_interrupted() noexcept try {
  poll_for_interrupt();
  return false;
} catch (...) {
  interruption = std::current_exception();
  return true;
}

class Entry final : public hal::NativeKernel {
 public:
  Entry(std::shared_ptr<const NativeLibrary> library, std::size_t launch, std::uint32_t block)
      : library_(std::move(library)),
        function_(reinterpret_cast<Function>(library_->symbol(fmt::format("launch_{}", launch)))),
        scratch_bytes_(*static_cast<const std::int64_t*>(
            library_->symbol(fmt::format("scratch_bytes_{}", launch)))),
        block_(block) {}

  [[nodiscard]] std::size_t scratch_bytes() const override { return scratch_bytes_; }
  void run(const Buffers& buffers, std::int64_t group, std::byte* scratch) const override {
    function_(buffers.data(), block_, group, scratch);
    if (interruption) std::rethrow_exception(std::exchange(interruption, nullptr));
  }

 private:
  using Function = void (*)(void* const*, std::uint32_t, std::int64_t, void*);

  std::shared_ptr<const NativeLibrary> library_;
  Function function_;
  std::size_t scratch_bytes_;
  std::uint32_t block_;
};

}  // namespace

int threads_of(const ir::Program& program, int chosen) {
  const auto [x, y, z] = program.local_size.value_or(std::array{chosen, 1, 1});
  return x * y * z;
}

int threads_on(const hal::Capabilities& device, const ir::Program& program, int chosen) {
  const std::int64_t wanted = threads_of(program, chosen);
  if (device.code == hal::Code::native) return static_cast<int>(wanted);
  return static_cast<int>(ceil_div(wanted, ceil_div(wanted, device.max_threads)));
}

void require_able(const ir::Program& program, const compiler::Variant& variant,
                  const hal::Capabilities& device) {
  using compiler::refuse;
  if (device.code == hal::Code::native) return;
  for (const ir::Launch& launch : program.launches) {
    const compiler::Needs needs = compiler::needs_of(launch, variant.threads);
    if (needs.real64 && !device.float64) refuse(*needs.real64, "this device has no 64-bit reals");
    if (needs.int64 && !device.int64) refuse(*needs.int64, "this device has no 64-bit integers");
    if (needs.shared_bytes > device.shared_memory_bytes) {
      refuse(launch.at, "a workgroup on this device shares at most {}; this needs {}",
             format_bytes(device.shared_memory_bytes), format_bytes(needs.shared_bytes));
    }
  }
}

hal::GlslSource glsl_of(const ir::Program& program, const ir::Launch& launch,
                        const compiler::Variant& variant) {
  const bool uses_int64 = compiler::needs_of(launch, variant.threads).int64.has_value();
  hal::GlslSource source = hal::GlslSource::own(program.name, emit_glsl(program, launch, variant));
  if (uses_int64) source.constants = source.constants.with({"USES_INT64", 1});
  return source;
}

Code::Code(const ir::Program& program, const compiler::Variant& variant,
           const hal::Capabilities& device, hal::DiskCache& cache)
    : variant_(variant) {
  require_able(program, variant, device);
  if (device.code != hal::Code::native) {
    for (const ir::Launch& launch : program.launches)
      shaders_.push_back(glsl_of(program, launch, variant));
  } else if (!program.launches.empty()) {
    library_ = std::make_shared<NativeLibrary>(emit_c(program, variant), device, cache);
    if (variant.is_interruptible)
      *static_cast<bool (**)()>(library_->symbol("is_interrupted")) = is_interrupted;
  }
}

hal::Source Code::source(std::size_t launch, std::uint32_t block) const {
  if (library_) return std::make_shared<Entry>(library_, launch, block);
  return shaders_.at(launch);
}

}  // namespace sporkle::kernel
