// Drivers sometimes claim a feature and get it wrong. So before an algorithm is first used on a
// device and driver, it runs a small problem of the same kind, and is compared with the reference.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "core/pinned.hpp"
#include "plan/operation.hpp"
#include "tune/workbench.hpp"

namespace sporkle::tuning {

/// Thread-safe.
class Vetting : Pinned {
 public:
  explicit Vetting(const Workbench& bench) : bench_(bench) {}

  /// Why the algorithm is set aside for operations like this one, or empty if it is sound. A fault
  /// gives a warning the first time that this object meets it.
  std::string fault(const plan::Operation& operation, std::string_view algorithm,
                    plan::Sizes sizes = plan::Sizes::constants);

  /// Whether fault() has already found one. Runs nothing.
  bool has_set_aside(const plan::Operation& operation, std::string_view algorithm);

 private:
  /// Each has its own lock, so that a model's algorithms are examined side by side.
  struct Verdict {
    std::mutex mutex;
    std::optional<std::string> fault;
  };

  Verdict& verdict_on(const plan::Operation& miniature, std::string_view algorithm,
                      plan::Sizes sizes);
  [[nodiscard]] std::string examine(const plan::Operation& miniature, std::string_view algorithm,
                                    plan::Sizes sizes) const;

  const Workbench& bench_;
  std::mutex mutex_;
  std::map<std::tuple<std::string, std::string_view, plan::Sizes>, Verdict> verdicts_;
};

}  // namespace sporkle::tuning
