// The kernels with which one layer runs on one device, at whatever sizes it meets.
#pragma once

#include <memory>
#include <string>

#include "core/pinned.hpp"
#include "plan/operation.hpp"
#include "tune/tuner.hpp"

namespace sporkle::tuning {

/// Gives the recipe for each size of a layer. Thread-safe.
class KernelTable : Pinned {
 public:
  struct Entry {
    std::shared_ptr<const Decision> decision;
    plan::Recipe recipe;
  };

  /// An `algorithm` that is not empty restricts the choice to that one.
  KernelTable(Tuner& tuner, std::string algorithm);
  ~KernelTable();

  /// Callers keep packed weights by the name in Recipe::packing. Throws as Tuner::choose does.
  Entry bind(const plan::Operation& operation, plan::Sizes sizes);

  /// Chooses anew from now on, as it must after tuning.
  void forget();

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace sporkle::tuning
