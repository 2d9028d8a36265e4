#include "ops/builtin/library.hpp"

#include <algorithm>
#include <memory>

#include "compiler/ir/host.hpp"
#include "core/error.hpp"
#include "ops/builtin/precompiled.hpp"
#include "ops/kernel/code.hpp"
#include "ops/kernel/dispatch.hpp"

namespace sporkle::builtin {
namespace {

/// Its first parameter says where its block is.
class HostKernel final : public hal::NativeKernel {
 public:
  explicit HostKernel(Precompiled kernel) : kernel_(kernel) {}

  void run(const Buffers& buffers, std::int64_t group, std::byte* /*scratch*/) const override {
    kernel_(buffers.data(), buffers.parameters[0], group, nullptr);
  }

 private:
  Precompiled kernel_;
};

Precompiled compiled_by_build(const Definition& definition, hal::Simd simd) {
  const std::vector<Definition> compiled = host_definitions();
  const auto found = std::ranges::find(compiled, definition);
  ensure(found != compiled.end(), "the build has compiled each kernel that the CPU is given");
  return precompiled(host_links().size() + static_cast<std::size_t>(found - compiled.begin()),
                     simd);
}

}  // namespace

Kernel::Kernel(const Definition& definition, const hal::Capabilities& device)
    : device_(device),
      checked_(definition),
      formulas_(*checked_.program),
      operations_(formulas_.add(checked_.program->launches.at(0).operations)) {
  const ir::Program& program = *checked_.program;
  const ir::Launch& launch = program.launches.front();
  ensure(program.launches.size() == 1 && program.state_words == ir::frame::kScalars,
         "a built-in kernel is one launch, which keeps no scalars on the device");
  if (device.code == hal::Code::native) {
    code_ = std::make_shared<HostKernel>(compiled_by_build(definition, device.simd));
  } else {
    checked_.variant.threads = kernel::threads_on(device, program);
    checked_.variant.is_software = device.is_software();
    code_ = kernel::glsl_of(program, launch, checked_.variant);
  }
  for (const ir::Array* const array : launch.buffers)
    arrays_.push_back(
        static_cast<std::size_t>(std::ranges::find(program.arguments, array, &ir::Argument::array) -
                                 program.arguments.begin()));
  for (const ir::Expr& count : launch.counts) counts_.push_back(formulas_.add(count));
  for (const ir::Field& input : launch.inputs)
    inputs_.push_back(formulas_.add(ir::read(*input.variable)));
  for (const auto& [variable, value] : checked_.variant.fixed)
    fixed_.emplace_back(formulas_.add(ir::read(*variable)), value);
}

plan::Step Kernel::bind(Frame& frame, std::span<const double> scalars,
                        std::span<const Operand> arrays) const {
  const ir::Program& program = *checked_.program;
  const ir::Launch& launch = program.launches.front();
  std::vector<ir::Number>& registers = frame.registers_;
  formulas_.evaluate(scalars, registers);
  for (const auto& [scalar, value] : fixed_)
    ensure(registers[scalar].integer == value, "a size that is called fixed never changes");
  std::int64_t iterations = 1;
  for (const std::size_t count : counts_) {
    iterations *= registers[count].integer;
    ensure(iterations > 0 && iterations <= ir::kMostElements,
           "a built-in kernel has iterations, and can count them");
  }
  const kernel::Dispatch dispatch = kernel::dispatch_of(
      program, launch, device_, checked_.variant.threads, iterations, registers[operations_].real);

  const auto block = static_cast<std::uint32_t>(frame.words_.size());
  kernel::begin_block(frame.words_, iterations, dispatch.span, 0);
  for (std::size_t index = 0; index < inputs_.size(); ++index)
    kernel::add_input(frame.words_, registers[inputs_[index]], launch.inputs[index].variable->type);

  plan::Step step{.source = code_,
                  .bindings = {},
                  .groups = dispatch.groups,
                  .predicted_seconds = dispatch.predicted_seconds,
                  .argument = block,
                  .parameters = {block}};
  step.bindings.reserve(1 + arrays_.size());
  add_binding(step, {plan::kPacked});
  for (const std::size_t array : arrays_) add_binding(step, arrays[array]);
  return step;
}

const Kernel& Library::kernel(const Definition& definition) {
  const std::scoped_lock lock(mutex_);
  return kernels_.try_emplace(definition, definition, device_).first->second;
}

}  // namespace sporkle::builtin
