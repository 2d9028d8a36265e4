// What can be asked of a kernel's file with no device.
#include "api/options.hpp"
#include "backends/amd/compiler.hpp"
#include "backends/amd/kfd/topology.hpp"
#include "compiler/check/check.hpp"
#include "compiler/parse/parser.hpp"
#include "core/names.hpp"
#include "ops/kernel/code.hpp"
#include "runtime/kernel/file.hpp"
#include "schedule/backends.hpp"

namespace sporkle {
namespace {

namespace syntax = compiler::syntax;
using detail::KernelFile;

}  // namespace

std::string_view to_string(KernelForm form) {
  constexpr std::string_view kNames[] = {"elemental", "loops", "cooperative"};
  return name_of(form, kNames);
}

std::string_view to_string(Intent intent) {
  constexpr std::string_view kNames[] = {"in", "out", "inout"};
  return name_of(intent, kNames);
}

std::vector<KernelInfo> inspect_kernels(const std::filesystem::path& path) {
  const compiler::Source source = KernelFile::read(path);
  return source.explaining([&] {
    const syntax::File file = compiler::parse(source);
    std::vector<KernelInfo> kernels;
    for (const syntax::Procedure* const kernel : compiler::kernels_of(file))
      kernels.push_back(detail::describe(*compiler::check(file, *kernel, {}, true)));
    return kernels;
  });
}

std::vector<std::string> compile_kernel(const std::filesystem::path& path, std::string_view name,
                                        std::string_view target) {
  const bool is_for_amd = amd::is_rdna3(target);
  if (target != "c" && target != "glsl" && target != "spirv" && !is_for_amd)
    fail("a kernel compiles to c, glsl, spirv, or an RDNA3 chip such as gfx1100; got '{}'", target);
  KernelFile file(KernelFile::read(path), name);
  const compiler::ir::Program& program = file.program();
  const compiler::Variant variant{.threads = kernel::threads_of(program)};
  if (target == "c") return {emit_c(program, variant)};
  std::optional<amd::Compiler> clang;
  if (const std::string chip(target); is_for_amd)
    clang.emplace(amd::find_clang(detail::resolve({}).amd_compiler, chip), chip);
  std::vector<std::string> launches;
  for (const compiler::ir::Launch& launch : program.launches) {
    const hal::GlslSource glsl =
        file.source().explaining([&] { return kernel::glsl_of(program, launch, variant); });
    if (target == "glsl") {
      launches.push_back(glsl.text("#version 450\n"));
    } else {
      launches.push_back(clang ? clang->compile(glsl) : schedule::portable_spirv(glsl));
    }
  }
  return launches;
}

}  // namespace sporkle
