// An operation's operands on a device, filled with random data, on which candidates are run and
// checked.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/pinned.hpp"
#include "core/thread_pool.hpp"
#include "device/runtime.hpp"
#include "plan/operation.hpp"
#include "plan/plan.hpp"

namespace sporkle::tuning {

class Trial : Pinned {
 public:
  Trial(hal::Runtime& runtime, const plan::Operation& operation, ThreadPool& threads,
        std::uint64_t seed = 0);
  /// Gives the values of each operand but the output.
  using Fill = std::function<Array(const plan::Operand&, plan::Slot)>;
  Trial(hal::Runtime& runtime, const plan::Operation& operation, ThreadPool& threads,
        const Fill& fill);

  [[nodiscard]] hal::Runtime& runtime() const { return runtime_; }
  [[nodiscard]] const plan::Operation& operation() const { return operation_; }
  [[nodiscard]] const plan::Operands& operands() const { return buffers_; }

  /// Compiles the candidate, and packs the weights for it.
  [[nodiscard]] std::unique_ptr<plan::Plan> plan(const plan::Candidate& candidate,
                                                 plan::Sizes sizes = plan::Sizes::constants) const;

  /// Fills the output with NaN, so that an element which no kernel writes fails the check.
  void poison_output();

  void upload_inputs();
  void download_output();

  /// Downloads the output, and compares all of it with the reference.
  Check check();

  /// Runs the candidate once into a poisoned output, and checks that.
  Check check(const plan::Candidate& candidate, plan::Sizes sizes = plan::Sizes::constants);

 private:
  struct Resident {
    plan::Operand::Role role;
    Array host;
    hal::Lease device;
  };

  void upload(plan::Operand::Role role);

  hal::Runtime& runtime_;
  const plan::Operation& operation_;
  ThreadPool& threads_;
  std::vector<Resident> residents_;
  std::vector<std::optional<ArrayView>> values_;
  plan::Operands buffers_{};
};

}  // namespace sporkle::tuning
