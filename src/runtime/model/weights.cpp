#include "runtime/model/weights.hpp"

#include <algorithm>
#include <array>

#include "core/shape.hpp"
#include "ops/conv/problem.hpp"
#include "plan/plan.hpp"

namespace sporkle::model {
namespace {

// The CPU reads a constant where it lies.
struct HostConstant {
  explicit HostConstant(Constant loaded)
      : values(std::move(loaded)),
        buffer(byte_count(values.shape(), values.dtype()),
               const_cast<void*>(values.view().data())) {}

  Constant values;
  hal::Buffer buffer;
};

}  // namespace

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

Weights::Buffer Weights::upload(const Constant& values, DType dtype, hal::Lifetime lifetime) {
  const Constant loaded = runtime_.retrying([&] { return values.loaded(); });
  if (runtime_.capabilities().is_host && dtype == values.dtype()) {
    const auto host = std::make_shared<const HostConstant>(loaded);
    return {host, &host->buffer};
  }
  hal::Lease buffer =
      runtime_.allocate(byte_count(values.shape(), dtype), "a model's weights", lifetime);
  runtime_.write(*buffer, loaded.view(), dtype);
  return buffer;
}

Weights::Buffer Weights::find_or_make(const std::string& key, const std::function<Buffer()>& make) {
  std::unique_lock lock(mutex_);
  if (Buffer known = buffers_[key].lock()) return known;
  lock.unlock();
  Buffer made = make();
  lock.lock();
  if (Buffer known = buffers_[key].lock()) return known;
  buffers_[key] = made;
  return made;
}

Weights::Buffer Weights::plain(const Constant& values, DType dtype) {
  return find_or_make(fmt::format("{} as {}", values.origin(), to_string(dtype)),
                      [&] { return upload(values, dtype, hal::Lifetime::lasting); });
}

Weights::Buffer Weights::packed(const Constant& filters, const Constant& bias, DType dtype,
                                std::int64_t groups, const plan::Recipe& recipe) {
  const std::string key = fmt::format("{} and {} as {} in {} groups: {}", filters.origin(),
                                      bias.origin(), to_string(dtype), groups, recipe.packing);
  return find_or_make(key, [&] {
    const std::array plain{upload(filters, dtype, hal::Lifetime::brief),
                           upload(bias, bias.dtype(), hal::Lifetime::brief)};
    plan::Operands operands(conv::kOutput);
    operands[conv::kWeights] = plain[0].get();
    operands[conv::kBias] = plain[1].get();
    plan::Recipe packing{.pack = recipe.pack, .packed_bytes = recipe.packed_bytes};
    reserve_scratch(packing, recipe.pack, recipe);
    plan::Plan packer(runtime_, std::move(packing));
    packer.submit(operands, plan::Plan::Phases::pack);
    return packer.packed();
  });
}

void Weights::forget_dropped() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(buffers_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace sporkle::model
