// What the built-in steps of one recipe share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/ir.hpp"
#include "plan/recipe.hpp"

namespace sporkle::builtin {

/// Where a dense array begins.
struct Operand {
  plan::Slot slot;
  std::size_t offset = 0;  ///< In bytes, as Step::offsets has it.
};

/// Gives the step its next binding.
void add_binding(plan::Step& step, const Operand& operand);

/// The words from which the steps read their sizes, and in whose first ones they report a fault.
/// They become the recipe's packed buffer. Not thread-safe.
class Frame {
 public:
  explicit Frame(plan::Sizes sizes);

  [[nodiscard]] plan::Sizes sizes() const { return sizes_; }

  /// Notes a step whose indices must lie within `length`. Returns the number that it reports.
  std::int32_t add_indexing(std::shared_ptr<const std::string> node, std::int64_t length);

  /// Adds words that a shader reads four at a time. Returns the index of their first four.
  std::uint32_t add_quads(std::span<const std::uint32_t> words);

  /// After the last step.
  void finish(plan::Recipe& recipe) &&;

 private:
  friend class Kernel;
  friend class MapKernel;

  struct Indexing {
    std::shared_ptr<const std::string> node;
    std::int64_t length;
  };

  plan::Sizes sizes_;
  std::vector<std::uint32_t> words_;
  std::vector<Indexing> indexings_;

  // Working memory, so that binding a step need not allocate any.
  std::vector<double> scalars_;
  std::vector<compiler::ir::Number> registers_;
};

}  // namespace sporkle::builtin
