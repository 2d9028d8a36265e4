// A tool of the build. It writes the C of every host definition into one C++ source, which Highway
// then compiles for each instruction set.
#include <fmt/format.h>

#include <cstdio>
#include <fstream>

#include "core/error.hpp"
#include "ops/builtin/definitions.hpp"

namespace {

using namespace sporkle;

constexpr std::string_view kFile = R"(// Generated from the kernels in src/ops/builtin.
#include "ops/builtin/precompiled.hpp"

#include <stdbool.h>
#include <stdint.h>

#include "core/elements.hpp"
#include "device/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "precompiled_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/builtin/host_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sporkle::builtin::HWY_NAMESPACE {{
namespace {{
#define restrict __restrict
#define _Float16 sporkle::Half
#define __builtin_expf math::exp
#define __builtin_tanhf math::tanh
#define __builtin_erff math::erf
#define __builtin_erfcf math::erfc
{kernels}
#undef __builtin_erfcf
#undef __builtin_erff
#undef __builtin_tanhf
#undef __builtin_expf
#undef _Float16
#undef restrict
Precompiled entry(std::size_t definition) {{
  static constexpr Precompiled kEntries[] = {{{entries}}};
  return kEntries[definition];
}}
}}
}}
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sporkle::builtin {{
Precompiled precompiled(std::size_t definition, hal::Simd simd) {{
  return SPORKLE_FOR_SIMD(simd, entry)(definition);
}}
}}
#endif
)";

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) fail("usage: precompile OUTPUT");
  std::string kernels;
  std::string entries;
  int number = 0;
  const auto add = [&](const builtin::Checked& checked) {
    kernels += fmt::format("namespace kernel_{} {{\n{}}}\n", number,
                           compiler::emit_c(*checked.program, checked.variant));
    entries += fmt::format("kernel_{}::launch_0, ", number++);
  };
  for (const builtin::HostLink& link : builtin::host_links()) {
    const builtin::Checked checked(link.definition());
    const compiler::ir::Launch& launch = checked.program->launches.at(0);
    ensure(launch.inputs.empty() && launch.buffers.size() == link.arguments.size() + 1,
           "a link takes all its arrays, and no scalars");
    add(checked);
  }
  for (const builtin::Definition& definition : builtin::host_definitions())
    add(builtin::Checked(definition));
  std::ofstream file(argv[1]);
  file << fmt::format(kFile, fmt::arg("kernels", kernels), fmt::arg("entries", entries));
  if (!file.flush()) fail("cannot write {}", argv[1]);
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
