// A step of a kernel's plan that fills memory with zeros, so that each replay does it too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "device/capabilities.hpp"
#include "plan/recipe.hpp"

namespace sporkle::kernel {

struct Clearing {
  static constexpr std::size_t kBlockWords = 2;

  plan::Slot slot;
  std::size_t bytes;  ///< Not zero. A GPU clears whole words.
  std::size_t first_word = 0;

  bool operator==(const Clearing&) const = default;

  /// Appends its block to the frame, which is the plan's packed buffer.
  [[nodiscard]] plan::Step step(const hal::Capabilities& device,
                                std::vector<std::uint32_t>& frame) const;
};

}  // namespace sporkle::kernel
