// A kernel's host program as the routine of a stream, for which it must be one segment.
#include "core/error.hpp"
#include "runtime/kernel/executable.hpp"
#include "runtime/kernel/prepared.hpp"
#include "runtime/tensors.hpp"

namespace sporkle::detail {
namespace {

struct KernelRoutine : schedule::Routine {
  std::vector<Tensor> tensors;  // Behind `resident`.
};

}  // namespace

const Tensor& KernelExecutable::Batches::fixed_on(const Device& on, plan::Slot slot,
                                                  const KernelOperand& operand) {
  const std::pair key(&Access::state(on), slot);
  if (const auto known = fixed.find(key); known != fixed.end()) return known->second;
  return fixed.emplace(key, upload(on, engaged(operand.host), operand.dtype)).first->second;
}

StreamPlan KernelExecutable::plan_stream(const KernelBinding& binding, const Device& device,
                                         Batches& batches) {
  PlanCache& cache = plans(device);
  const std::shared_ptr<PreparedKernel> prepared = PreparedKernel::in(cache);
  const std::scoped_lock lock(prepared->mutex);
  const hal::Runtime& runtime = runtime_of(device);
  const ir::Program& program = binding.program;
  const int threads = prepared->threads_for(binding);
  ir::Scalars scalars = binding.scalars;
  kernel::Tracer tracer(
      program, scalars, runtime.capabilities(), threads,
      [](std::string_view reason, compiler::Location at) -> std::vector<std::uint32_t> {
        compiler::refuse(at, "a kernel that {} cannot be streamed", reason);
      },
      &prepared->proofs);
  ir::interpret(program, scalars, tracer);
  const kernel::Audit& audit = tracer.audit();
  const compiler::Variant variant =
      audit.applied_to(variant_for(binding, runtime.capabilities(), threads));
  const auto key = std::make_shared<SegmentKey>(program, prepared->code_for(program, variant),
                                                tracer.segment(), SegmentKey::Ending::deferred);
  const auto clear = [&](plan::Slot slot, const Shape& shape, DType dtype) {
    if (element_count(shape) > 0) key->clearings.push_back({slot, byte_count(shape, dtype)});
  };

  const auto routine = std::make_shared<KernelRoutine>();
  routine->ports.resize(2);
  for (plan::Slot slot = 0; const ir::Array* const array : kernel::operands_of(program)) {
    const KernelOperand* const operand =
        slot < binding.operands.size() ? &binding.operands[slot] : nullptr;
    if (operand == nullptr) {
      routine->tensors.push_back(
          uninitialised(device, {tracer.elements_of(*array)}, dtype_of(array->type)));
    } else if (operand->argument->intent == Intent::inout) {
      fail("batches are independent, so a stream cannot update the argument '{}'", array->name);
    } else if (array->name == batches.input || array->name == batches.output) {
      const bool is_input = array->name == batches.input;
      const Shape shape = binding.result_shape(*operand, scalars);
      if (!is_input && !audit.is_overwritten(*array)) clear(slot, shape, operand->dtype);
      routine->ports[is_input ? 0 : 1] = {
          slot++, is_input ? hal::Memory::upload : hal::Memory::download, shape, operand->dtype};
      continue;
    } else {
      routine->tensors.push_back(
          operand->host
              ? batches.fixed_on(device, slot, *operand)
              : uninitialised(device, binding.result_shape(*operand, scalars), operand->dtype));
    }
    const Tensor& kept = routine->tensors.back();
    if ((operand == nullptr || operand->is_written()) && audit.is_exposed(*array))
      clear(slot, kept.shape(), kept.dtype());
    routine->resident.resize(++slot);
    routine->resident.back() = Access::state(kept).buffer.get();
  }
  if (key->is_empty()) {
    routine->on_host = [](const plan::Operands& /*operands*/) {};
  } else {
    const std::shared_ptr<BoundPlan> made = cache.find(key, FaultReader::stream);
    routine->plan = made->plan;
    routine->faults = made->faults;
  }
  routine->flops = static_cast<double>(routine->ports[0].bytes() + 1);
  Explanation explanation;
  explanation.device = device.info().id;
  explanation.choice = choice_of(threads);
  return {routine, [explanation] { return explanation; }};
}

}  // namespace sporkle::detail
