#include "runtime/shared_weights.hpp"

#include <algorithm>
#include <utility>

#include "ops/conv/problem.hpp"
#include "plan/plan.hpp"

namespace sporkle::detail {

SharedWeights::Buffer SharedWeights::find_or_make(const std::string& name,
                                                  const std::function<Buffer()>& make) {
  std::unique_lock lock(mutex_);
  if (Buffer known = buffers_[name].lock()) return known;
  lock.unlock();
  Buffer made = make();
  lock.lock();
  if (Buffer known = buffers_[name].lock()) return known;
  buffers_[name] = made;
  if (buffers_.size() >= size_to_prune_) {
    std::erase_if(buffers_, [](const auto& entry) { return entry.second.expired(); });
    size_to_prune_ = 2 * buffers_.size();
  }
  return made;
}

SharedWeights::Buffer pack_weights(hal::Runtime& runtime, const plan::Recipe& recipe,
                                   const hal::Buffer& weights, const hal::Buffer* bias) {
  plan::Operands operands(conv::kOutput);
  operands[conv::kWeights] = &weights;
  operands[conv::kBias] = bias;
  plan::Recipe packing{.pack = recipe.pack, .packed_bytes = recipe.packed_bytes};
  reserve_scratch(packing, recipe.pack, recipe);
  plan::Plan packer(runtime, std::move(packing));
  packer.submit(operands, plan::Plan::Phases::pack);
  return packer.packed();
}

void reserve_scratch(plan::Recipe& recipe, const std::vector<plan::Step>& steps,
                     const plan::Recipe& origin) {
  for (const plan::Step& step : steps) {
    for (const plan::Slot slot : step.bindings) {
      if (slot < plan::kScratch || slot >= plan::kArena) continue;
      std::size_t& bytes = recipe.scratch_bytes.at(slot - plan::kScratch);
      bytes = std::max(bytes, origin.scratch_bytes.at(slot - plan::kScratch));
    }
  }
}

}  // namespace sporkle::detail
