#include "runtime/operation/weights.hpp"

#include <algorithm>
#include <utility>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "ops/conv/validate.hpp"
#include "runtime/device.hpp"
#include "runtime/tensors.hpp"

namespace sporkle::detail {
namespace {

void move_slot(plan::Recipe& recipe, plan::Slot from, plan::Slot to) {
  for (auto* const steps : {&recipe.pack, &recipe.run}) {
    for (plan::Step& step : *steps) std::ranges::replace(step.bindings, from, to);
  }
}

void hold(plan::Recipe& recipe, plan::Slot slot, std::shared_ptr<const hal::Buffer> buffer) {
  move_slot(recipe, slot, plan::kHeld + recipe.held.size());
  recipe.held.push_back(std::move(buffer));
}

// A packed buffer that begins with a plan's own scalars is that plan's alone.
bool packs_only_weights(const plan::Recipe& recipe) {
  return !recipe.pack.empty() && recipe.packed_words.empty();
}

std::optional<Array> copy_if_wide(const std::optional<ArrayView>& values) {
  if (!values || (values->dtype() != DType::float64 && !has_integers_past_float32(*values)))
    return std::nullopt;
  return Array(*values, DType::float64);
}

// Unlike a user's tensor, it goes back to the system and not to the pool.
Tensor upload_lasting(const Device& device, const ArrayView& values, DType dtype) {
  const std::size_t bytes = byte_count(values.shape(), dtype);
  Tensor tensor = Access::make(make_process_local<TensorState>(
      Access::fixed(device), values.shape(), dtype, std::nullopt,
      runtime_of(device).allocate(bytes, "a layer's weights", hal::Lifetime::lasting)));
  store(tensor, values);
  return tensor;
}

}  // namespace

void pack_in_each_run(plan::Recipe& recipe) {
  if (packs_only_weights(recipe)) {
    move_slot(recipe, plan::kPacked, plan::kArena + recipe.arena_bytes.size());
    recipe.arena_bytes.push_back(std::exchange(recipe.packed_bytes, 0));
  }
  recipe.run.insert(recipe.run.begin(), recipe.pack.begin(), recipe.pack.end());
  recipe.pack.clear();
}

LayerWeights::Resident::Resident(const Device& device, const ArrayView& given_weights,
                                 const std::optional<ArrayView>& given_bias, DType dtype)
    : weights(
          upload_lasting(device, given_weights, conv::weight_dtype(given_weights.dtype(), dtype))) {
  if (given_bias) bias = upload_lasting(device, *given_bias, conv::bias_dtype(dtype));
}

bool LayerWeights::Resident::serves(const Device& device, DType dtype) const {
  return device == weights.device() &&
         (dtype == DType::float64) == (weights.dtype() == DType::float64);
}

LayerWeights::LayerWeights(const Device& origin, const ArrayView& weights,
                           const std::optional<ArrayView>& bias)
    : origin_(origin, weights, bias, DType::float32),
      wide_weights_(copy_if_wide(weights)),
      wide_bias_(copy_if_wide(bias)),
      has_wide_integers_((wide_weights_ && !is_float(weights.dtype())) ||
                         (bias && wide_bias_ && !is_float(bias->dtype()))) {}

LayerWeights::OnHost LayerWeights::to_host() const {
  OnHost host{wide_weights_ ? Array(wide_weights_->view()) : download(origin_.weights), {}};
  if (origin_.bias) host.bias = wide_bias_ ? Array(wide_bias_->view()) : download(*origin_.bias);
  return host;
}

LayerWeights::Resident& LayerWeights::resident_on(const Device& device, DType dtype) {
  if (origin_.serves(device, dtype)) return origin_;
  for (Resident& copy : copies_) {
    if (copy.serves(device, dtype)) return copy;
  }
  const OnHost host = to_host();
  return copies_.emplace_back(device, host.weights, host.bias_view(), dtype);
}

void LayerWeights::provide(plan::Recipe& recipe, const Device& device, DType dtype) {
  const std::scoped_lock lock(mutex_);
  Resident& resident = resident_on(device, dtype);
  const SharedWeights::Buffer weights = Access::state(resident.weights).buffer;
  const SharedWeights::Buffer bias = resident.bias ? Access::state(*resident.bias).buffer : nullptr;
  if (packs_only_weights(recipe)) {
    const SharedWeights::Buffer packed = resident.packings.find_or_make(recipe.packing, [&] {
      return pack_weights(runtime_of(device), recipe, *weights, bias.get());
    });
    resident.recent_packings.find_or_make(recipe.packing, [&]() -> const auto& { return packed; });
    recipe.pack.clear();
    recipe.packed_bytes = 0;
    hold(recipe, plan::kPacked, packed);
  }
  hold(recipe, conv::kWeights, weights);
  if (bias) hold(recipe, conv::kBias, bias);
}

}  // namespace sporkle::detail
