// A user's own GLSL shader as an Executable. Its only sizes are its counts of workgroups.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "runtime/executable.hpp"

namespace sporkle::detail {

class ShaderExecutable : public Executable {
 public:
  using Groups = std::array<std::int64_t, 3>;

  /// `device` was named. The shader has so many `bindings`.
  ShaderExecutable(Device device, hal::GlslSource source, std::size_t bindings)
      : Executable(std::move(device)), source_(std::move(source)), bindings_(bindings) {}

  [[nodiscard]] std::size_t bindings() const { return bindings_; }

  /// It takes at least one workgroup, and a tensor for each binding, any of which it may write.
  void run(const Groups& groups, std::span<const Tensor> tensors);

 private:
  std::shared_ptr<Prepared> prepare(const Device& on) override;

  hal::GlslSource source_;
  std::size_t bindings_;
};

}  // namespace sporkle::detail
