// Runs a recipe at its own size, and says whether its output is right.
//
// The reference for a whole layer would take far longer than compiling its kernel. So the operands
// repeat along each axis, and the right output then repeats too. The reference for a miniature then
// judges the first occurrence of each output, and the one that is least like it.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "plan/operation.hpp"
#include "tune/repeating.hpp"
#include "tune/workbench.hpp"

namespace sporkle::tuning {

/// It may outlive the operation, and making one runs nothing.
class KernelCheck {
 public:
  KernelCheck(const plan::Operation& operation, plan::Recipe recipe);

  [[nodiscard]] const plan::Recipe& recipe() const { return recipe_; }
  [[nodiscard]] const plan::Extents& extents() const { return extents_; }
  /// The device memory that it needs.
  [[nodiscard]] std::size_t bytes() const;

  /// It holds device memory only under `turn`, so that checks side by side need no more than one.
  [[nodiscard]] bool passes(const Workbench& bench, std::mutex& turn) const;

 private:
  /// From the beginning of each input, by slot, to what was downloaded of the output.
  [[nodiscard]] Array run(hal::Runtime& runtime,
                          const std::vector<std::optional<Array>>& starts) const;

  plan::Recipe recipe_;
  plan::Extents extents_;
  std::shared_ptr<const plan::Operation> miniature_;
  std::vector<std::optional<RepeatingOperand>> operands_;  // By slot.
  plan::Slot output_ = 0;
};

}  // namespace sporkle::tuning
