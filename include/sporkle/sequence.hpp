#pragma once

#include <functional>
#include <memory>

namespace sporkle {

namespace detail {
class SequenceState;
}  // namespace detail

/// Operations on tensors, recorded once and replayed as one submission. It is a handle, and keeps
/// alive every tensor and plan that it uses.
class Sequence {
 public:
  /// Calls `body`, whose operations run as usual and are recorded too. They must all be on one
  /// device, and on this thread. What could not be replayed is an InputError: reading or writing a
  /// tensor, a call on host arrays, and a stream.
  explicit Sequence(const std::function<void()>& body);

  /// Runs them again, on what the same tensors hold now. May return before they are computed.
  void run() const;

 private:
  std::shared_ptr<detail::SequenceState> state_;
};

}  // namespace sporkle
