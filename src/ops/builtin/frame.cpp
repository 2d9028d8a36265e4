#include "ops/builtin/frame.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/ir/program.hpp"
#include "core/error.hpp"
#include "core/math.hpp"

namespace sporkle::builtin {
namespace {

// As gather.f90 writes them.
enum FaultWord : std::uint8_t { kStep, kCount, kLow, kHigh, kFaultWords };
static_assert(kFaultWords <= compiler::ir::frame::kLoopsWereCut);

}  // namespace

void add_binding(plan::Step& step, const Operand& operand) {
  step.offsets.at(step.bindings.size()) = operand.offset;
  step.bindings.push_back(operand.slot);
}

Frame::Frame(plan::Sizes sizes) : sizes_(sizes), words_(compiler::ir::frame::kScalars) {
  words_[compiler::ir::frame::kFour] = 4;
}

std::int32_t Frame::add_indexing(std::shared_ptr<const std::string> node, std::int64_t length) {
  indexings_.push_back({std::move(node), length});
  return static_cast<std::int32_t>(indexings_.size());
}

std::uint32_t Frame::add_quads(std::span<const std::uint32_t> words) {
  const std::size_t first = ceil_div(words_.size(), 4);
  words_.resize(4 * (first + ceil_div(words.size(), 4)));
  std::ranges::copy(words, &words_[4 * first]);
  return static_cast<std::uint32_t>(first);
}

void Frame::finish(plan::Recipe& recipe) && {
  recipe.packed_bytes = words_.size() * sizeof(std::uint32_t);
  recipe.packed_words = std::move(words_);
  if (indexings_.empty()) return;
  recipe.fault_words = kFaultWords;
  recipe.fault_spoils_outputs = true;
  recipe.raise_fault = [indexings = std::move(indexings_)](std::span<const std::uint32_t> words) {
    if (words[kStep] == 0) return;
    const auto& [node, length] = indexings.at(words[kStep] - 1);
    const auto index = static_cast<std::int64_t>(words[kLow] | std::uint64_t{words[kHigh]} << 32);
    fail("the node '{}': {} out of range, which is from {} to {}", *node,
         words[kCount] == 1 ? fmt::format("the index {} is", index) : "several indices are",
         -length, length - 1);
  };
}

}  // namespace sporkle::builtin
