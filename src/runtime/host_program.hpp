// A call on one device is a host program: device segments, with read-backs between them where the
// host must decide what comes next. Most calls are one segment. A Fortran kernel's are what
// interpreting its host statements asks for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/pinned.hpp"
#include "device/faults.hpp"
#include "runtime/plan_cache.hpp"
#include "sporkle/tensor.hpp"

namespace sporkle::detail {

/// The tensor in one slot of a plan.
struct Operand {
  std::optional<Tensor> tensor{};
  bool is_written = false;
};

plan::Operands buffers_of(const std::vector<Operand>& operands);
/// The buffers of those that are written.
hal::Faults::Outputs outputs_of(const std::vector<Operand>& operands);

/// One run of a host program. It is the one way in which work reaches a device's tensors, so a
/// Sequence that this thread is recording sees all of it.
class HostProgram : Pinned {
 public:
  /// `device` is not "auto", and outlives this.
  explicit HostProgram(const Device& device);

  /// Puts a tensor of the device in a slot, for the segments that follow. Throws OutOfMemoryError
  /// if a kernel could not index it.
  void place(plan::Slot slot, const Tensor& tensor, bool is_written);

  /// If the segment may find a fault and its reader is the call, this waits, and throws the fault.
  void submit(BoundPlan& segment);

  /// Waits for the segment, and gives the first words of its packed buffer.
  [[nodiscard]] std::vector<std::uint32_t> read_back(const BoundPlan& segment,
                                                     std::size_t words) const;

 private:
  void launch(const BoundPlan& segment);

  const Device& device_;
  hal::Runtime& runtime_;
  std::vector<Operand> operands_;  // By slot.
};

}  // namespace sporkle::detail
