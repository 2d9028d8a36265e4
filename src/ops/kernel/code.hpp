// One variant of a user's kernel, in the form that a device takes.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/emit/emit.hpp"
#include "device/disk_cache.hpp"
#include "device/source.hpp"
#include "ops/kernel/native_library.hpp"

namespace sporkle::kernel {

namespace ir = compiler::ir;

constexpr int kDefaultThreads = 256;

/// What the kernel states, or else `chosen`.
int threads_of(const ir::Program& program, int chosen = kDefaultThreads);

/// The same, but no more than a workgroup on the device can have.
int threads_on(const hal::Capabilities& device, const ir::Program& program,
               int chosen = kDefaultThreads);

/// Throws Diagnostic for what the GPU cannot run.
void require_able(const ir::Program& program, const compiler::Variant& variant,
                  const hal::Capabilities& device);

hal::GlslSource glsl_of(const ir::Program& program, const ir::Launch& launch,
                        const compiler::Variant& variant);

class Code {
 public:
  Code(const ir::Program& program, const compiler::Variant& variant,
       const hal::Capabilities& device, hal::DiskCache& cache);

  [[nodiscard]] const compiler::Variant& variant() const { return variant_; }
  /// `block` is where the launch's words are in the frame.
  [[nodiscard]] hal::Source source(std::size_t launch, std::uint32_t block) const;

 private:
  compiler::Variant variant_;
  std::vector<hal::GlslSource> shaders_;
  std::shared_ptr<const NativeLibrary> library_;
};

}  // namespace sporkle::kernel
