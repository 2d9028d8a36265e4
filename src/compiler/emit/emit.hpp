// From an outlined program to the text that a device compiles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "compiler/ir/program.hpp"
#include "sporkle/types.hpp"

namespace sporkle::compiler {

/// What a program is specialised to. For users' kernels, never the values of sizes or scalars.
struct Variant {
  /// Reals that are stored as float16 or bfloat16, and integers that are as uint8 or uint16.
  std::map<const ir::Array*, DType> packed{};
  std::set<const ir::Array*> row_major{};  ///< The last subscript is the contiguous one.
  bool is_checked = false;  ///< The device tests every check, and not only the guards.
  std::set<const ir::Check*> guards{};
  std::set<const ir::Array*> cleared{};  ///< Shared arrays and threads' own that begin as zeros.
  bool is_interruptible = false;         ///< For C.
  /// What a workgroup may share, which decides where the owners of shared arrays are kept.
  std::size_t most_shared_bytes = SIZE_MAX;

  // For GLSL.
  int threads = 1;  ///< In a workgroup. If a cooperative kernel states more, they take turns.
  /// Integers and logicals that are constants instead, so that the driver can unroll loops.
  std::map<const ir::Variable*, std::int64_t> fixed{};
  bool is_software = false;  ///< The driver may cut loops short, and divides exactly.
  /// float32 quotients and exponentials are the hardware's, which may be out by a few millionths.
  bool is_rough = false;

  [[nodiscard]] bool tests(const ir::Check* check) const {
    return check != nullptr && (is_checked || guards.contains(check));
  }
  bool operator==(const Variant&) const = default;
};

/// C99 with GNU extensions, and also C++ once `restrict` is defined. It has no bfloat16. For each
/// launch N it exports:
///   void launch_N(void* const* buffers, uint32_t block, int64_t group, void* scratch);
///   const int64_t scratch_bytes_N;
/// If it is interruptible, long loops end when this says so, which the loader must set:
///   bool (*is_interrupted)(void);
std::string emit_c(const ir::Program& program, const Variant& variant);

/// To follow device/prelude.glsl, for which USES_INT64 is defined if the launch `needs` it.
std::string emit_glsl(const ir::Program& program, const ir::Launch& launch, const Variant& variant);

/// For a program that is one loop of one iteration, which reads a real array of constant size and
/// writes the one element of another. Defines the GLSL function `name` from the first's elements to
/// that one. The text may follow any shader's.
std::string emit_glsl_function(const ir::Program& program, std::string_view name,
                               const Variant& variant);

/// Whether the device tests any check in it.
bool has_guards(const ir::Statement& statement, const Variant& variant);
bool has_guards(const ir::Block& block, const Variant& variant);

/// Where the device keeps the owners of the arrays whose claims it tests.
struct Owners {
  std::set<const ir::Array*> in_frame;
  /// Shared arrays' lie in shared memory if there is room, from these words on.
  std::map<const ir::Array*, std::int64_t> nearby;
  std::int64_t nearby_words = 0;
};

Owners owners_of(const ir::Launch& launch, const Variant& variant);

/// Iterations that a GPU's thread is best given at once. Only a reduction may give it more in all.
int batch_of(const ir::Launch& launch);
/// Whether it sets frame::kLoopsWereCut.
bool watches_loops(const ir::Launch& launch, const Variant& variant);

/// What a launch asks of a GPU.
struct Needs {
  std::optional<Location> int64;
  std::optional<Location> real64;
  std::size_t shared_bytes = 0;
};

/// Of the launch's own arrays.
std::size_t shared_bytes_of(const ir::Launch& launch);

/// Throws Diagnostic for what no GPU has.
Needs needs_of(const ir::Launch& launch, int threads);

}  // namespace sporkle::compiler
