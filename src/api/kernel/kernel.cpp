#include "sporkle/kernel.hpp"

#include <utility>

#include "api/context_state.hpp"
#include "api/kernel/state.hpp"
#include "api/launch.hpp"
#include "core/shape.hpp"

namespace sporkle {
namespace {

using detail::KernelBinding;

// It keeps nothing of the caller's, since the chooser asks again at later calls.
schedule::Estimator estimator_for(const std::shared_ptr<detail::KernelState>& state,
                                  const KernelBinding& binding) {
  double bytes = 0;
  for (const detail::KernelOperand& operand : binding.operands) {
    const double trips = operand.argument->intent == Intent::inout ? 2 : 1;
    bytes += operand.host
                 ? trips * static_cast<double>(byte_count(operand.host->shape(), operand.dtype))
                 : 0;
  }
  auto sizes = std::make_shared<KernelBinding>(binding);
  for (detail::KernelOperand& operand : sizes->operands) {
    if (operand.host) operand = {.argument = nullptr, .dtype = operand.dtype};
  }
  return [weak = std::weak_ptr(state), sizes, bytes](
             const hal::Adapter& adapter, const std::string& /*key*/, hal::DiskCache& /*cache*/) {
    const std::shared_ptr<detail::KernelState> kernel = weak.lock();
    ensure(kernel != nullptr, "a job is weighed only during a call of its kernel");
    return kernel->file.source().explaining([&] {
      const hal::Capabilities& device = adapter.capabilities;
      const compiler::ir::Program& program = sizes->program;
      const compiler::Variant variant =
          detail::variant_for(*sizes, device, kernel::threads_of(program));
      kernel::require_able(program, variant, device);

      struct Waits {};  // What comes after the first wait is unknown, and is left to measurement.
      compiler::ir::Scalars scalars = sizes->scalars;
      kernel::Proofs proofs;
      kernel::Tracer tracer(
          program, scalars, device, variant.threads,
          [](auto... /*why*/) -> std::vector<std::uint32_t> {
            throw Waits();  // NOLINT(*-exception-baseclass)
          },
          adapter.has_compiled ? &proofs : nullptr);
      schedule::Outlook outlook{{.bytes = device.is_host ? 0 : bytes}};
      try {
        compiler::ir::interpret(program, scalars, tracer);
        for (const detail::KernelOperand& left_out : sizes->operands) {
          if (left_out.argument != nullptr && !device.is_host)
            outlook.demand.bytes += static_cast<double>(
                byte_count(sizes->result_shape(left_out, scalars), left_out.dtype));
        }
      } catch (const Waits&) {                 // NOLINT(bugprone-empty-catch)
      } catch (const compiler::Diagnostic&) {  // NOLINT(bugprone-empty-catch): the call reports it.
      }
      outlook.demand.kernel_seconds = tracer.segment().predicted_seconds();
      outlook.must_compile =
          adapter.has_compiled && !program.launches.empty() &&
          !adapter.has_compiled(kernel::glsl_of(program, program.launches.back(),
                                                tracer.audit().applied_to(variant)));
      return outlook;
    });
  };
}

}  // namespace

Kernel::Kernel(std::shared_ptr<detail::KernelState> state) : state_(std::move(state)) {}

Kernel::Kernel(const Device& device, const std::filesystem::path& path, std::string_view name,
               const KernelOptions& options)
    : state_(make_process_local<detail::KernelState>(device, detail::KernelFile::read(path), name,
                                                     options)) {}

Kernel Kernel::from_source(const Device& device, std::string_view source, std::string_view name,
                           const KernelOptions& options, std::string_view file_name) {
  return Kernel(make_process_local<detail::KernelState>(
      device, compiler::Source(std::string(file_name), source), name, options));
}

const KernelInfo& Kernel::info() const {
  return state_->file.info();
}

KernelResults Kernel::operator()(const std::vector<KernelArgument>& arguments) const {
  return state_->explaining([&] {
    const KernelBinding binding(state_->file, arguments);
    if (const Tensor* const tensor = binding.first_tensor())
      return run_kernel(*state_, binding, state_->beside(*tensor));
    detail::refuse_while_recording("a kernel's call without tensors");
    detail::ContextState* const automatic = detail::Access::automatic(state_->device);
    if (automatic == nullptr) return run_kernel(*state_, binding, state_->device);

    KernelResults results;
    std::exception_ptr failure;
    const auto job =
        automatic->chooser().job(fmt::format("{} {}", state_->serial, binding.job(state_->file)),
                                 estimator_for(state_, binding));
    automatic->run(*job, nullptr, [&](const Device& device, const schedule::Pick& /*pick*/) {
      try {
        results = run_kernel(*state_, binding, device);
      } catch (const DeviceError&) {
        if (!binding.has_written) throw;
        failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
    return results;
  });
}

}  // namespace sporkle
