// The one way in which the API runs a plan on tensors, so that a Sequence can record it.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "plan/plan.hpp"
#include "sporkle/tensor.hpp"

namespace sporkle::detail {

/// By slot, and all on one device. Those that are absent are null.
using Tensors = std::array<const Tensor*, plan::kMaxOperands>;

inline const Tensor* address_of(const std::optional<Tensor>& tensor) {
  return tensor ? &*tensor : nullptr;
}

plan::Operands buffers_of(const Tensors& tensors);

void launch(const std::shared_ptr<plan::Plan>& plan, plan::Plan::Phases phases,
            const Tensors& tensors, const Tensor& output);
/// `outputs` are among the tensors.
void launch(const std::shared_ptr<plan::Plan>& plan, plan::Plan::Phases phases,
            const Device& device, const Tensors& tensors, std::span<const Tensor* const> outputs);

/// After a launch that may write the record: the device's next wait reports its fault, and likewise
/// after each replay of a Sequence that is being recorded.
void watch_for_fault(const Device& device, const std::shared_ptr<const hal::FaultRecord>& record);

/// Throws InputError if this thread is recording a Sequence.
void refuse_while_recording(std::string_view action);

}  // namespace sporkle::detail
