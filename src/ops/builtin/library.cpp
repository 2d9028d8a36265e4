#include "ops/builtin/library.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "ops/kernel/tracer.hpp"

namespace sporkle::builtin {

namespace ir = compiler::ir;

Library::Entry::Entry(const Definition& definition, const hal::Capabilities& device)
    : checked(definition) {
  checked.variant.threads = kernel::kDefaultThreads;
  if (device.code != hal::Code::native) {
    checked.variant.is_software = device.is_software();
    code = kernel::glsl_of(*checked.program, checked.program->launches.front(), checked.variant);
    return;
  }
  const std::vector<Definition>& compiled = host_definitions();
  const auto found = std::ranges::find(compiled, definition);
  ensure(found != compiled.end(), "the build has compiled each kernel that the CPU is given");
  code = precompiled(static_cast<std::size_t>(found - compiled.begin()), device.simd);
}

Call Library::call(const Definition& definition, const std::vector<double>& scalars) {
  const Entry& entry = entries_.try_emplace(definition, definition, device_).first->second;
  const ir::Program& program = *entry.checked.program;
  ir::Scalars values(program);
  for (std::size_t next = 0; const ir::Argument& argument : program.arguments) {
    if (argument.scalar == nullptr) continue;
    const double value = scalars.at(next++);
    const double real = argument.type == ir::Type::real32 ? static_cast<float>(value) : value;
    values.set(*argument.scalar, ir::is_real(argument.type)
                                     ? ir::Number{.real = real}
                                     : ir::Number{.integer = static_cast<std::int64_t>(value)});
  }
  kernel::Tracer tracer(program, values, device_, kernel::kDefaultThreads, nullptr);
  ir::interpret(program, values, tracer);
  const kernel::Segment& segment = tracer.segment();
  ensure(segment.dispatches.size() == 1, "a built-in kernel is one launch");

  const kernel::Segment::Dispatch& dispatch = segment.dispatches.front();
  Call call{entry.code, segment.frame, dispatch.block, dispatch.groups, dispatch.predicted_seconds,
            {}};
  for (const ir::Array* const array : program.launches.front().buffers)
    call.arrays.push_back(
        static_cast<std::size_t>(std::ranges::find(program.arguments, array, &ir::Argument::array) -
                                 program.arguments.begin()));
  return call;
}

}  // namespace sporkle::builtin
