#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "compiler/ir/program.hpp"
#include "compiler/parse/syntax.hpp"
#include "core/pinned.hpp"
#include "core/text.hpp"
#include "sporkle/kernel_info.hpp"

namespace sporkle::detail {

namespace ir = compiler::ir;

DType dtype_of(ir::Type type);
KernelInfo describe(const ir::Program& program);

/// One kernel of a file, checked. Thread-safe.
class KernelFile : Pinned {
 public:
  KernelFile(compiler::Source source, std::string_view name, bool is_checked = true);

  static compiler::Source read(const std::filesystem::path& path);

  [[nodiscard]] const compiler::Source& source() const { return source_; }
  [[nodiscard]] const KernelInfo& info() const { return info_; }
  /// Tells it from every other kernel.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  /// It lasts as long as this. `scalars` is as for compiler::check.
  const ir::Program& program(const std::set<std::string>& scalars = {});

 private:
  compiler::Source source_;
  bool is_checked_;
  compiler::syntax::File syntax_;
  const compiler::syntax::Procedure* kernel_;
  std::mutex mutex_;
  std::map<std::set<std::string>, std::shared_ptr<const ir::Program>> programs_;
  KernelInfo info_;
  std::string identity_;
};

}  // namespace sporkle::detail
