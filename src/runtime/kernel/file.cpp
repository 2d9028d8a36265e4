#include "runtime/kernel/file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "compiler/check/check.hpp"
#include "compiler/parse/parser.hpp"
#include "io/file.hpp"
#include "ops/kernel/tracer.hpp"

namespace sporkle::detail {
namespace {

namespace syntax = compiler::syntax;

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

}  // namespace

KernelInfo describe(const compiler::ir::Program& program) {
  KernelInfo info{program.name, program.form, program.local_size, {}, {}};
  kernel::operands_of(program);
  for (const compiler::ir::Argument& argument : program.arguments) {
    const int rank =
        program.form == KernelForm::elemental ? 0 : static_cast<int>(argument.extents.size());
    info.arguments.push_back({argument.name, dtype_of(argument.type), rank, argument.intent});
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
      described.block.push_back({variable->name, dtype_of(variable->type), word * 4});
  }
  return info;
}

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

}  // namespace sporkle::detail
