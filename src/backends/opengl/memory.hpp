#pragma once

#include <memory>

#include "backends/opengl/context.hpp"
#include "backends/opengl/device.hpp"
#include "device/residency.hpp"

namespace sporkle::opengl {

/// Chooses among OpenGL's usage hints and storage flags, and allocates with them.
class Allocator final : public hal::Residency {
 public:
  Allocator(Context& context, const Physical& physical) : context_(context), physical_(physical) {}

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory memory);

  [[nodiscard]] std::vector<Way> ways() const override;
  Placed allocate_by(std::size_t way, std::size_t bytes) override;
  std::optional<std::uint64_t> free_bytes() override;

 private:
  Context& context_;
  const Physical& physical_;
};

}  // namespace sporkle::opengl
