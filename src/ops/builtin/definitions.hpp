// The source of Sporkle's own kernels. A GPU gets them through the kernel compiler at run time. For
// the CPU the build compiles a fixed list of them, so that no C compiler is needed later.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/emit/emit.hpp"

namespace sporkle::builtin {

/// A file with one kernel, whose arrays come before its scalars. Its output is named y.
struct Definition {
  std::string source;
  /// These three are compiler::Variant's, with names for its pointers.
  std::map<std::string, DType> packed{};
  std::map<std::string, std::int64_t> fixed{};
  bool is_rough = false;

  /// Makes the array a packed one, unless the kernel language has that dtype itself.
  void store_as(const std::string& array, DType dtype);

  auto operator<=>(const Definition&) const = default;
};

struct Checked {
  explicit Checked(const Definition& definition);

  std::shared_ptr<const compiler::ir::Program> program;
  compiler::Variant variant;
};

enum class Named : std::uint8_t { pool, reduce, resample, gather, rows, moments };
Definition named_kernel(Named kernel, bool is_for_host, DType input, DType output);

/// The kernel in kernels/NAME.f90. It may use the modules `functions`, `integers`, `doubles` and
/// `tree`, and `lanes` from `device`: how many neighbouring elements an iteration had best take.
Definition listed_kernel(std::string_view name, bool is_for_host);

/// The named and the listed kernels, which the build compiles in the order of `precompiled`.
std::vector<Definition> host_definitions();

/// A kernel that may call every elementwise function. `specification` declares its `arguments`, and
/// may give an array the bounds (0:last), which leaves its size to the caller.
std::string elementwise_source(std::string_view name, const std::vector<std::string>& arguments,
                               std::string_view specification, std::string_view body);

/// One elementwise function, as the CPU has it compiled.
struct HostLink {
  std::string function;
  std::string_view arguments;  ///< A letter for each: r for a real, i for an integer.
  char result;

  /// On dense arrays, for as many elements as the launch has iterations. It has no scalars.
  [[nodiscard]] Definition definition() const;
};

/// In the order of `precompiled`, where they come first.
const std::vector<HostLink>& host_links();

}  // namespace sporkle::builtin
