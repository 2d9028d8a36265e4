#include <algorithm>
#include <deque>

#include "api/kernel/state.hpp"
#include "api/launch.hpp"
#include "api/operands.hpp"
#include "api/stream_state.hpp"

namespace sporkle {
namespace {

// The arguments that every batch shares, as copies on the host.
struct FixedArguments : Pinned {
  explicit FixedArguments(std::vector<KernelArgument> given) : list(std::move(given)) {
    for (KernelArgument& argument : list) {
      if (const auto* const view = std::get_if<ArrayView>(&argument.value)) {
        argument.value = copies.emplace_back(*view).view();
      } else if (const auto* const place = std::get_if<InPlace>(&argument.value)) {
        argument.value = copies.emplace_back(place->view).view();
      } else if (const auto* const tensor = std::get_if<Tensor>(&argument.value)) {
        argument.value = copies.emplace_back(tensor->read()).view();
      }
    }
  }

  std::vector<KernelArgument> list;
  std::deque<Array> copies;
};

struct KernelRoutine : schedule::Routine {
  std::vector<Tensor> tensors;  // Behind `resident`.
};

const KernelInfo::Argument& first_left_out(const KernelInfo& kernel,
                                           const std::vector<KernelArgument>& fixed,
                                           Intent intent) {
  for (const KernelInfo::Argument& argument : kernel.arguments) {
    const bool is_given = std::ranges::any_of(
        fixed, [&](const KernelArgument& each) { return lower_case(each.name) == argument.name; });
    const bool may_travel =
        intent == Intent::out || argument.rank > 0 || kernel.form == KernelForm::elemental;
    if (argument.intent == intent && may_travel && !is_given) return argument;
  }
  fail("a stream needs an intent({}) array that is not among the fixed arguments",
       to_string(intent));
}

detail::StreamPlan plan_batches(detail::KernelState& state, const detail::KernelBinding& binding,
                                const Device& device, const std::string& input,
                                const std::string& output) {
  detail::KernelSite& site = state.site(device);
  const std::scoped_lock lock(site.mutex);
  hal::Runtime& runtime = detail::runtime_of(device);
  const compiler::ir::Program& program = binding.program;
  const int threads = site.threads_for(state.file, binding);
  compiler::ir::Scalars scalars = binding.scalars;
  kernel::Tracer tracer(
      program, scalars, runtime.capabilities(), threads,
      [](std::string_view reason, compiler::Location at) -> std::vector<std::uint32_t> {
        compiler::refuse(at, "a kernel that {} cannot be streamed", reason);
      },
      &site.proofs);
  compiler::ir::interpret(program, scalars, tracer);
  const kernel::Audit& audit = tracer.audit();
  const compiler::Variant variant =
      audit.applied_to(detail::variant_for(binding, runtime.capabilities(), threads));
  detail::KernelPlan::Key key{site.code_for(program, variant), tracer.segment(), {}, false};
  if (kernel::may_fault(program, variant))
    key.clearings.push_back(
        {plan::kPacked, compiler::ir::frame::kFaultWords * sizeof(std::uint32_t)});
  const auto clear = [&](plan::Slot slot, const Shape& shape, DType dtype) {
    if (element_count(shape) > 0) key.clearings.push_back({slot, byte_count(shape, dtype)});
  };

  const auto routine = std::make_shared<KernelRoutine>();
  routine->ports.resize(2);
  for (plan::Slot slot = 0; const compiler::ir::Array* const array : kernel::operands_of(program)) {
    const detail::KernelOperand* const operand =
        slot < binding.operands.size() ? &binding.operands[slot] : nullptr;
    if (operand == nullptr) {
      routine->tensors.push_back(
          device.empty({tracer.elements_of(*array)}, detail::dtype_of(array->type)));
    } else if (operand->argument->intent == Intent::inout) {
      fail("batches are independent, so a stream cannot update the argument '{}'", array->name);
    } else if (array->name == input || array->name == output) {
      const bool is_input = array->name == input;
      const Shape shape = binding.result_shape(*operand, scalars);
      if (!is_input && !audit.is_overwritten(*array)) clear(slot, shape, operand->dtype);
      routine->ports[is_input ? 0 : 1] = {
          slot++, is_input ? hal::Memory::upload : hal::Memory::download, shape, operand->dtype};
      continue;
    } else {
      routine->tensors.push_back(
          operand->host ? detail::upload(device, *operand->host, operand->dtype)
                        : device.empty(binding.result_shape(*operand, scalars), operand->dtype));
    }
    const Tensor& kept = routine->tensors.back();
    if ((operand == nullptr || operand->is_written()) && audit.is_exposed(*array))
      clear(slot, kept.shape(), kept.dtype());
    routine->resident.at(slot++) = detail::Access::state(kept).buffer.get();
  }
  if (key.segment.dispatches.empty() && key.clearings.empty()) {
    routine->on_host = [](const plan::Operands& /*operands*/) {};
  } else {
    const detail::KernelPlan made = state.make_plan(program, key, runtime);
    routine->plan = made.plan;
    routine->faults = made.faults;
  }
  routine->flops = static_cast<double>(routine->ports[0].bytes() + 1);
  Explanation explanation;
  explanation.device = device.info().id;
  explanation.choice = {"kernel", fmt::format("{}{}", detail::kLocalSize, threads)};
  return {routine, explanation};
}

}  // namespace

Stream Kernel::stream(const std::vector<KernelArgument>& fixed,
                      const StreamOptions& options) const {
  return state_->explaining([&] {
    const KernelInfo::Argument& input = first_left_out(info(), fixed, Intent::in);
    const KernelInfo::Argument& output = first_left_out(info(), fixed, Intent::out);
    const auto planner = [state = state_, shared = std::make_shared<const FixedArguments>(fixed),
                          &input, &output](const Device& device, const Shape& shape, DType dtype) {
      return state->explaining([&] {
        if (dtype != input.dtype && (dtype != DType::float16 || input.dtype != DType::float32))
          fail("a batch is {}; got {}", to_string(input.dtype), to_string(dtype));
        if (shape.empty()) fail("a batch is an array; got a scalar");
        static constexpr std::int64_t kZero = 0;  // Stands for every element of a batch to come.
        std::vector<KernelArgument> arguments = shared->list;
        arguments.push_back(
            {input.name, ArrayView(&kZero, dtype, shape, Strides(shape.size(), 0))});
        return plan_batches(*state, {state->file, arguments}, device, input.name, output.name);
      });
    };
    const auto batch_dtype =
        input.dtype == DType::float32 ? std::nullopt : std::optional(input.dtype);
    return detail::Access::make(
        make_process_local<detail::StreamState>(planner, state_->device, options, batch_dtype));
  });
}

}  // namespace sporkle
