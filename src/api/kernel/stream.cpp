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
  const compiler::Variant variant = state.variant_for(binding, runtime.capabilities(), threads);
  const auto code = site.code_for(program, variant);
  compiler::ir::Scalars scalars = binding.scalars;
  kernel::Tracer tracer(
      program, scalars, runtime.capabilities(), threads,
      [](std::string_view reason, compiler::Location at) -> std::vector<std::uint32_t> {
        compiler::refuse(at, "a kernel that {} cannot be streamed", reason);
      });
  compiler::ir::interpret(program, scalars, tracer);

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
      routine->ports[is_input ? 0 : 1] = {slot++,
                                          is_input ? hal::Memory::upload : hal::Memory::download,
                                          binding.result_shape(*operand, scalars), operand->dtype};
      continue;
    } else {
      routine->tensors.push_back(
          operand->host ? detail::upload(device, *operand->host, operand->dtype)
                        : device.empty(binding.result_shape(*operand, scalars), operand->dtype));
    }
    routine->resident.at(slot++) = detail::Access::state(routine->tensors.back()).buffer.get();
  }
  if (tracer.segment().dispatches.empty()) {
    routine->on_host = [](const plan::Operands& /*operands*/) {};
  } else {
    routine->plan = std::make_shared<plan::Plan>(runtime, tracer.segment().recipe(program, *code));
    routine->check = detail::loop_watch(program, variant, runtime, routine->plan);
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
    if (state_->is_checked) fail("a stream does not check subscripts; load the kernel unchecked");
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
