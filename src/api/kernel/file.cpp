#include "api/kernel/file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "api/options.hpp"
#include "backends/amd/compiler.hpp"
#include "backends/amd/kfd/topology.hpp"
#include "compiler/check/check.hpp"
#include "compiler/parse/parser.hpp"
#include "core/names.hpp"
#include "io/file.hpp"
#include "ops/kernel/tracer.hpp"
#include "schedule/backends.hpp"

namespace sporkle {
namespace {

namespace syntax = compiler::syntax;
using detail::KernelFile;

std::string qualified_name(const syntax::File& file, const syntax::Procedure* kernel) {
  for (const syntax::Module& module : file.modules) {
    if (std::ranges::any_of(module.procedures,
                            [&](const syntax::Procedure& each) { return &each == kernel; }))
      return module.name.text + "::" + kernel->name.text;
  }
  return kernel->name.text;
}

const syntax::Procedure* find_kernel(const syntax::File& file, const compiler::Source& source,
                                     const std::string& name) {
  std::vector<const syntax::Procedure*> found;
  std::vector<std::string> names;
  for (const syntax::Procedure* const kernel : compiler::kernels_of(file)) {
    names.push_back(qualified_name(file, kernel));
    if (kernel->name.text == name || names.back() == name) found.push_back(kernel);
  }
  if (found.size() == 1) return found.front();
  if (names.empty()) fail("{} has no kernels", source.name());
  fail("{} has {} kernel named '{}'; its kernels are: {}", source.name(),
       found.empty() ? "no" : "more than one", name, fmt::join(names, ", "));
}

KernelInfo describe(const compiler::ir::Program& program) {
  KernelInfo info{program.name, program.form, program.local_size, {}, {}};
  kernel::operands_of(program);
  for (const compiler::ir::Argument& argument : program.arguments) {
    const int rank =
        program.form == KernelForm::elemental ? 0 : static_cast<int>(argument.extents.size());
    info.arguments.push_back(
        {argument.name, detail::dtype_of(argument.type), rank, argument.intent});
  }
  for (const compiler::ir::Launch& launch : program.launches) {
    KernelInfo::Launch& described =
        info.launches.emplace_back(launch.at.line, launch.counters.empty());
    described.bindings = {"(frame)"};
    for (const compiler::ir::Array* const array : launch.buffers)
      described.bindings.push_back(array->name);
    described.block = {{"(iterations)", DType::uint32, 0},
                       {"(span)", DType::uint32, 4},
                       {"(parts)", DType::uint32, 8}};
    for (const auto& [variable, word] : launch.inputs)
      described.block.push_back({variable->name, detail::dtype_of(variable->type), word * 4});
  }
  return info;
}

}  // namespace

namespace detail {

DType dtype_of(ir::Type type) {
  constexpr DType kDTypes[] = {DType::boolean, DType::int32, DType::int64, DType::float32,
                               DType::float64};
  return kDTypes[static_cast<int>(type)];
}

KernelFile::KernelFile(compiler::Source source, std::string_view name, bool is_checked)
    : source_(std::move(source)),
      is_checked_(is_checked),
      syntax_(source_.explaining([this] { return compiler::parse(source_); })),
      kernel_(find_kernel(syntax_, source_, lower_case(name))),
      info_(source_.explaining([this] { return describe(program()); })),
      identity_(fmt::format("kernel {} {}", qualified_name(syntax_, kernel_),
                            hal::digest(source_.text()))) {}

compiler::Source KernelFile::read(const std::filesystem::path& path) {
  return {path.string(), io::read_bytes(path, compiler::limits::kSourceBytes)};
}

const ir::Program& KernelFile::program(const std::set<std::string>& scalars) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const ir::Program>& program = programs_[scalars];
  if (!program) program = compiler::check(syntax_, *kernel_, scalars, is_checked_);
  return *program;
}

}  // namespace detail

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
      kernels.push_back(describe(*compiler::check(file, *kernel, {}, true)));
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
