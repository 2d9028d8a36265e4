// The second of a model's three lifetimes: what is made once for a device, and the binding of that
// to the sizes of a call.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/lru_cache.hpp"
#include "ops/builtin/library.hpp"
#include "plan/recipe.hpp"
#include "runtime/model/optimised_model.hpp"
#include "runtime/model/weights.hpp"
#include "sporkle/model_info.hpp"
#include "tune/kernel_table.hpp"

namespace sporkle::model {

/// What a recipe does, for people to read.
struct Report {
  ModelExplanation explanation;
  std::vector<std::size_t> launches;  ///< How many of the recipe's steps each of those steps has.
};

/// A model's weights and kernels on one device. It is thread-safe.
class PreparedModel : Pinned {
 public:
  /// The tuner must outlive it.
  explicit PreparedModel(tuning::Tuner& tuner);
  ~PreparedModel();

  /// The recipe's operands are the model's ports, and it has no pack steps. The first call packs
  /// the weights; later ones only work out sizes.
  plan::Recipe bind(const SizedSchedule& sized, plan::Sizes sizes, Report* report = nullptr);

  /// After tuning, so that later recipes use what was found.
  void forget_choices();

 private:
  class PreparedSchedule;
  using Schedules = LruCache<const Schedule*, std::unique_ptr<PreparedSchedule>>;

  tuning::Tuner& tuner_;
  std::mutex mutex_;
  Weights weights_;
  builtin::Library library_;
  std::map<std::string, tuning::KernelTable> tables_;  // By a layer's name and first form.
  std::map<std::size_t, Schedules> schedules_;         // By segment.
};

}  // namespace sporkle::model
