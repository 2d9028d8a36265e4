// Drivers get some kernels wrong: often a single tile size, or only the form that takes its sizes
// as parameters. So each compiled kernel is checked before its first use on a device and driver.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "core/pinned.hpp"
#include "plan/operation.hpp"
#include "tune/workbench.hpp"

namespace sporkle::tuning {

/// A candidate as it would be compiled.
struct Kernel {
  const plan::Operation& operation;
  const plan::Candidate& candidate;
  plan::Sizes sizes = plan::Sizes::constants;
};

/// Keeps the verdicts on one device's kernels. The CPU has no driver, and all of its pass.
/// Thread-safe.
class Vetting : Pinned {
 public:
  explicit Vetting(const Workbench& bench) : bench_(bench) {}

  /// Why the kernel is set aside, or empty if it is sound. Finding a fault gives a warning. Once a
  /// few of an algorithm's kernels have failed for one form, its others are not even compiled.
  std::string fault(const Kernel& kernel);

  /// Whether `fault` would give one without running anything.
  bool has_set_aside(const Kernel& kernel);

  /// For Recipe::checks. Null if the kernel is known to be sound.
  std::function<bool()> put_off(const Kernel& kernel);

 private:
  class Case;

  /// Each has its own lock, so that a model's kernels are examined side by side.
  struct Verdict {
    std::mutex mutex;
    std::optional<std::string> fault;  ///< It is under the lock of the whole.
  };

  [[nodiscard]] bool checks_nothing() const;
  std::optional<std::string> known_fault(const std::string& key, const std::string& family);
  /// For a kernel whose own check has no room.
  std::string fault_of_stand_in(const Kernel& kernel);
  /// Gives nothing if the device has no room for the check.
  std::optional<std::string> judge(const Case& trial);
  std::optional<std::string> examine(const Case& trial);
  void record(const Case& trial, const std::string& fault);

  const Workbench& bench_;
  std::mutex device_turn_;
  std::mutex mutex_;
  std::map<std::string, Verdict> verdicts_;
  std::map<std::string, int> failures_;  // By an algorithm, a form and a kind of sizes.
  std::atomic<bool> has_faults_ = false;
};

}  // namespace sporkle::tuning
