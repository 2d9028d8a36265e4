#include "runtime/host_program.hpp"

#include "core/error.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "runtime/device.hpp"
#include "runtime/sequence.hpp"
#include "runtime/slabs.hpp"

namespace sporkle::detail {

plan::Operands buffers_of(const std::vector<Operand>& operands) {
  plan::Operands buffers(operands.size());
  for (plan::Slot slot = 0; slot < operands.size(); ++slot) {
    if (const std::optional<Tensor>& tensor = operands[slot].tensor)
      buffers[slot] = Access::state(*tensor).buffer.get();
  }
  return buffers;
}

hal::Faults::Outputs outputs_of(const std::vector<Operand>& operands) {
  hal::Faults::Outputs outputs;
  for (const auto& [tensor, is_written] : operands) {
    if (tensor && is_written) outputs.emplace_back(Access::state(*tensor).buffer);
  }
  return outputs;
}

HostProgram::HostProgram(const Device& device) : device_(device), runtime_(runtime_of(device)) {
  constexpr std::size_t kUsualSlots = 8;
  operands_.reserve(kUsualSlots);
}

void HostProgram::place(plan::Slot slot, const Tensor& tensor, bool is_written) {
  if (is_too_large(tensor)) {
    fail<OutOfMemoryError>(
        "a kernel on {} can index at most {} of a tensor; got one of {}, {}", runtime_.info().id,
        format_bytes(runtime_.capabilities().max_buffer_bytes),
        format_bytes(byte_count(tensor.shape(), tensor.dtype())), format_shape(tensor.shape()));
  }
  if (slot >= operands_.size()) operands_.resize(slot + 1);
  operands_[slot] = {tensor, is_written};
}

void HostProgram::launch(const BoundPlan& segment) {
  if (SequenceState* const sequence = SequenceState::being_recorded())
    sequence->add({device_, segment.plan, segment.faults, operands_});
  const hal::Fence fence = segment.plan->submit(buffers_of(operands_));
  for (const auto& [tensor, is_written] : operands_) {
    if (tensor && is_written) note_written(Access::state(*tensor), fence);
  }
}

void HostProgram::submit(BoundPlan& segment) try {
  if (!segment.faults) {
    launch(segment);
    return;
  }
  const std::scoped_lock lock(segment.faults_mutex);
  if (segment.reader == FaultReader::call) {
    launch(segment);
    runtime_.faults().require_none(*segment.faults);
  } else {
    const hal::Faults::Outputs outputs = outputs_of(operands_);
    runtime_.faults().make_way(*segment.faults, outputs);
    launch(segment);
    runtime_.faults().watch(segment.faults, outputs);
  }
} catch (...) {
  segment.is_spoiled = true;
  throw;
}

std::vector<std::uint32_t> HostProgram::read_back(const BoundPlan& segment,
                                                  std::size_t words) const {
  std::vector<std::uint32_t> values(words);
  runtime_.read(*segment.plan->packed(), values.data(), words * sizeof(std::uint32_t));
  return values;
}

}  // namespace sporkle::detail
