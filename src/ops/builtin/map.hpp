// A chain of elementwise functions on strided operands, which is also the copy, the cast and
// the fill.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/builtin/chain.hpp"
#include "ops/builtin/library.hpp"
#include "ops/builtin/walk.hpp"

namespace sporkle::builtin {

/// Prepared and bound as the kernels of steps.hpp are.
class MapKernel {
 public:
  /// What is known of every call's walk. Each number stands for all that have its grain, unless it
  /// is 0 or 1. The innermost axis is first.
  struct Grains {
    std::int64_t extent = 1;  ///< Of that axis.
    std::size_t rank = 1;
    std::vector<Walk::Path> paths{};
  };

  /// Without grains, only a plan whose sizes are constants moves vectors.
  MapKernel(Library& library, const MapForm& form, const std::optional<Grains>& grains = {});

  /// The shape has at least one element. A GPU has a shader for each rank, so under
  /// plan::Sizes::parameters it takes the axes as they are; the caller joins those that it can.
  plan::Step bind(Frame& frame, std::span<const std::int64_t> shape,
                  std::span<const MapInput> inputs, const Strided& output) const;

 private:
  struct Prepared;

  Library* library_;
  std::shared_ptr<const Prepared> prepared_;
};

}  // namespace sporkle::builtin
