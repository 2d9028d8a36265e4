#include "runtime/kernel/executable.hpp"

#include <bit>
#include <exception>

#include "core/shape.hpp"
#include "runtime/kernel/prepared.hpp"
#include "runtime/sequence.hpp"

namespace sporkle::detail {
namespace {

schedule::Outlook outlook_of(const KernelBinding& binding, const hal::Adapter& adapter) {
  const hal::Capabilities& device = adapter.capabilities;
  const ir::Program& program = binding.program;
  const compiler::Variant variant =
      variant_for(binding, device, kernel::threads_on(device, program));
  kernel::require_able(program, variant, device);

  double bytes = 0;
  for (const KernelOperand& operand : binding.operands) {
    const double trips = operand.argument->intent == Intent::inout ? 2 : 1;
    if (operand.host)
      bytes += trips * static_cast<double>(byte_count(operand.host->shape(), operand.dtype));
  }

  struct Waits {};  // What comes after the first wait is unknown, and is left to measurement.
  ir::Scalars scalars = binding.scalars;
  kernel::Proofs proofs;
  kernel::Tracer tracer(
      program, scalars, device, variant.threads,
      [](auto... /*why*/) -> std::vector<std::uint32_t> {
        throw Waits();  // NOLINT(*-exception-baseclass)
      },
      adapter.has_compiled ? &proofs : nullptr);
  try {
    ir::interpret(program, scalars, tracer);
    for (const KernelOperand& left_out : binding.operands) {
      if (!left_out.host && !device.is_host)
        bytes += static_cast<double>(
            byte_count(binding.result_shape(left_out, scalars), left_out.dtype));
    }
  } catch (const Waits&) {                 // NOLINT(bugprone-empty-catch)
  } catch (const compiler::Diagnostic&) {  // NOLINT(bugprone-empty-catch): the call reports it.
  }
  return {
      .demand = {.kernel_seconds = tracer.segment().predicted_seconds(),
                 .bytes = device.is_host ? 0 : bytes},
      .must_compile = adapter.has_compiled && !program.launches.empty() &&
                      !adapter.has_compiled(kernel::glsl_of(program, program.launches.back(),
                                                            tracer.audit().applied_to(variant)))};
}

}  // namespace

std::shared_ptr<Prepared> KernelExecutable::prepare(const Device& on) {
  return std::make_shared<PreparedKernel>(file_, Access::state(on).tuner.bench());
}

// A kernel's time may grow in any way with its sizes, so the power of two in each is in its form.
schedule::Job KernelExecutable::job_for(const KernelBinding& binding) const {
  constexpr std::size_t kOdd = 0x9e3779b97f4a7c15;
  std::size_t form = serial_ * kOdd;
  const auto add = [&](std::size_t number) { form = std::rotl(form + number, 5) * kOdd; };
  for (const ir::Argument& argument : binding.program.arguments) {
    binding.for_each_size(argument, [&](const std::string& /*name*/, std::int64_t size) {
      add(std::bit_width(static_cast<std::uint64_t>(size)));
    });
    add((2 * binding.variant.packed.count(argument.array)) +
        binding.variant.row_major.count(argument.array));
  }
  double elements = 1;
  for (const KernelOperand& operand : binding.operands)
    elements += operand.host ? static_cast<double>(operand.host->size()) : 0;

  const auto estimate = [this, &binding](const hal::Adapter& adapter, const std::string& /*key*/,
                                         hal::DiskCache& /*cache*/) {
    return file_->source().explaining([&] { return outlook_of(binding, adapter); });
  };
  return {.form = form, .work = elements, .estimate = estimate};
}

KernelResults KernelExecutable::run(const KernelBinding& binding) {
  if (const Tensor* const tensor = binding.first_tensor()) return run(binding, beside(tensor));
  refuse_while_recording("a kernel's call without tensors");

  KernelResults results;
  std::exception_ptr failure;
  const auto call = [&](const Device& on) {
    try {
      results = run(binding, on);
    } catch (const DeviceError&) {
      if (!binding.has_written) throw;
      failure = std::current_exception();  // No other device may try it again.
    }
  };
  place([&] { return job_for(binding); }, std::cref(call));
  if (failure) std::rethrow_exception(failure);
  return results;
}

}  // namespace sporkle::detail
