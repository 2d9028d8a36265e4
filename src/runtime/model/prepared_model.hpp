// The second of a model's three lifetimes: what is made once for a device, and the binding of that
// to the sizes of a call.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "ops/builtin/library.hpp"
#include "plan/recipe.hpp"
#include "runtime/model/optimised_model.hpp"
#include "runtime/model/weights.hpp"
#include "sporkle/model_info.hpp"
#include "tune/tuner.hpp"

namespace sporkle::model {

/// What a recipe does, for people to read.
struct Report {
  ModelExplanation explanation;
  std::vector<std::size_t> launches;  ///< How many of the recipe's steps each of those steps has.
};

/// A model's weights and kernels on one device. It is thread-safe.
class PreparedModel : Pinned {
 public:
  /// The model and the tuner must outlive it.
  PreparedModel(const OptimisedModel& model, tuning::Tuner& tuner) : model_(model), tuner_(tuner) {}

  /// The recipe's operands are the model's ports, and it has no pack steps.
  plan::Recipe bind(const Signature& signature, plan::Sizes sizes, Report* report = nullptr);

  /// After tuning, so that later recipes use what was found.
  void forget_choices() { weights_.forget_dropped(); }

 private:
  const OptimisedModel& model_;
  tuning::Tuner& tuner_;
  Weights weights_;
  builtin::Library library_{tuner_.bench().runtime.capabilities()};
};

}  // namespace sporkle::model
