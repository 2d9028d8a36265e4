// Gives an operation's recipe its weights: once if a layer keeps them, and else at each run.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "core/lru_cache.hpp"
#include "core/pinned.hpp"
#include "plan/recipe.hpp"
#include "runtime/shared_weights.hpp"
#include "sporkle/tensor.hpp"

namespace sporkle::detail {

/// Makes the pack steps part of every run, with the packed weights in the arena.
void pack_in_each_run(plan::Recipe& recipe);

/// A layer's weights and bias. They are uploaded once to each device that needs them, and packed
/// once there for each way of packing. It is thread-safe.
class LayerWeights : Pinned {
 public:
  struct OnHost {
    Array weights;
    std::optional<Array> bias;

    [[nodiscard]] std::optional<ArrayView> bias_view() const {
      return bias ? std::optional(bias->view()) : std::nullopt;
    }
  };

  /// They wait on `origin`, from which other devices get their copies.
  LayerWeights(const Device& origin, const ArrayView& weights,
               const std::optional<ArrayView>& bias);

  /// These are the origin's, as float32 and float16 inputs use them.
  [[nodiscard]] const Tensor& weights() const { return origin_.weights; }
  [[nodiscard]] const std::optional<Tensor>& bias() const { return origin_.bias; }

  /// Whether they hold an integer that float32 would round.
  [[nodiscard]] bool has_wide_integers() const { return has_wide_integers_; }

  /// Copies them, with all the precision that they were given.
  [[nodiscard]] OnHost to_host() const;

  /// Makes the recipe hold the weights of `dtype` on the device, and their packed form, in place of
  /// operands. It packs them if that form is new.
  void provide(plan::Recipe& recipe, const Device& device, DType dtype);

 private:
  struct Resident {
    Resident(const Device& device, const ArrayView& given_weights,
             const std::optional<ArrayView>& given_bias, DType dtype);

    [[nodiscard]] bool serves(const Device& device, DType dtype) const;

    Tensor weights;
    std::optional<Tensor> bias;
    SharedWeights packings;
    /// The first size's packing and that of the later ones outlive their plans.
    LruCache<std::string, SharedWeights::Buffer> recent_packings{2};
  };

  Resident& resident_on(const Device& device, DType dtype);

  Resident origin_;
  // Those that the origin has rounded to float32.
  std::optional<Array> wide_weights_;
  std::optional<Array> wide_bias_;
  bool has_wide_integers_;

  std::mutex mutex_;
  std::list<Resident> copies_;
};

}  // namespace sporkle::detail
