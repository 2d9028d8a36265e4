// What the runtime knows of a call once its arguments are checked: its sizes and scalars, and
// nothing of its data or its device.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/pinned.hpp"
#include "schedule/chooser.hpp"
#include "schedule/routine.hpp"

namespace sporkle::detail {

/// All that one plan is bound to. It never changes once it is shared.
class PlanKey : Pinned {
 public:
  virtual ~PlanKey() = default;

  /// `other` is a key of the same executable.
  [[nodiscard]] virtual bool equals(const PlanKey& other) const = 0;

  /// What it shares with the keys that differ from it only in sizes.
  [[nodiscard]] virtual std::string form() const { return {}; }

  /// Which segment of its host program it is for. Each keeps its own latest plans.
  [[nodiscard]] virtual std::size_t segment() const { return 0; }
};

/// An operand that comes or goes with each call.
using Port = schedule::Routine::Port;

/// One segment of a call, and so one plan. Most calls have no other.
class Signature : public PlanKey {
 public:
  /// The inputs come first.
  [[nodiscard]] virtual std::vector<Port> ports() const = 0;

  /// It grows with a call's time on any device, as FLOPs do, and is at least 1.
  [[nodiscard]] virtual double work() const = 0;

  /// Predicts what the call would ask of a device, as a schedule::Estimator does.
  [[nodiscard]] virtual schedule::Outlook estimate(const hal::Adapter& adapter,
                                                   const std::string& device_key,
                                                   hal::DiskCache& cache) const = 0;

  /// Whether further segments follow it in the same call.
  [[nodiscard]] virtual bool is_partial() const { return false; }

  /// The call as "auto" weighs it, which refers to this.
  [[nodiscard]] schedule::Job job() const {
    if (form_hash_ == 0) form_hash_ = std::hash<std::string>()(form());
    return {.form = form_hash_,
            .work = work(),
            .estimate = [this](auto&... device) { return estimate(device...); },
            .is_partial = is_partial()};
  }

 private:
  mutable std::atomic<std::size_t> form_hash_ = 0;
};

using SharedSignature = std::shared_ptr<const Signature>;

}  // namespace sporkle::detail
