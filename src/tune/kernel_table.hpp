// The kernels with which one layer runs on one device, at whatever sizes it meets.
//
// Most programs have one size, so the first gets the tuner's own choice. Choosing like that takes
// a search, and may need a new shader and a new packing of the weights. So at the second size a few
// size-free kernels are selected and compiled, and from then on a size only picks one of them.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/pinned.hpp"
#include "plan/operation.hpp"
#include "tune/tuner.hpp"

namespace sporkle::tuning {

/// Gives the recipe for each size of a layer. Each form has kernels of its own. Thread-safe.
class KernelTable : Pinned {
 public:
  struct Entry {
    std::shared_ptr<const Decision> decision;
    plan::Recipe recipe;
  };

  /// An `algorithm` that is not empty restricts the choice to that one.
  KernelTable(Tuner& tuner, std::string algorithm);
  ~KernelTable();

  /// Until a new size is bound with Sizes::parameters, each gets the tuner's own choice. A size
  /// keeps its configuration, and so its result's bits, however it is bound again.
  ///
  /// Callers keep packed weights by the name in Recipe::packing. Later sizes share one, unless
  /// tuning has found them another or it cannot serve them. Throws as Tuner::choose does.
  ///
  /// Every kernel has passed its first-use check, but for those of a size that is being specialised
  /// after it has run size-free. Their check is left in Recipe::checks.
  Entry bind(const plan::Operation& operation, plan::Sizes sizes);

  /// As `bind` with Sizes::parameters, if nothing has to be selected or checked for it. It
  /// then takes microseconds, and needs neither the device nor the tuner's threads.
  std::optional<Entry> bind_if_quick(const plan::Operation& operation);

  /// Chooses anew from now on, as it must after tuning.
  void forget();

 private:
  class Form;

  [[nodiscard]] Form* form_of(const plan::Operation& operation) const;

  Tuner& tuner_;
  std::string algorithm_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Form>> forms_;
};

}  // namespace sporkle::tuning
