#pragma once

#include <functional>
#include <memory>

#include "sporkle/export.h"

namespace sporkle {

namespace detail {
class SequenceState;
}  // namespace detail

/// Operations on tensors, recorded once and replayed as one submission. It is a handle, and keeps
/// alive every tensor and plan that it uses.
class SPORKLE_API Sequence {
 public:
  /// Calls `body`, whose operations on this thread run as usual and are recorded too; those on
  /// other threads are not seen. What could not be replayed is an InputError: a second device, and
  /// whatever moves data to or from the host.
  explicit Sequence(const std::function<void()>& body);

  /// Runs them again, on what the same tensors hold now. May return before they are computed,
  /// so the device's next wait reports a kernel's check that fails.
  void run() const;

 private:
  std::shared_ptr<detail::SequenceState> state_;
};

}  // namespace sporkle
