// The elemental intrinsics, each as a rule over the IR's operations.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "compiler/check/builder.hpp"

namespace sporkle::compiler {

struct Elemental {
  struct Call {
    Builder& build;
    Offsets values;                ///< Of the types that `classes` asks for.
    std::optional<ir::Type> kind;  ///< If the argument `kind` was given.
    Location at;

    /// Frozen, for a rule that uses it twice.
    ir::Expr operator[](std::size_t index) const { return build.freeze(values[index]); }
  };

  std::string_view dummies;  ///< Separated by spaces. A last one named "kind" is optional.
  /// A letter for each other dummy: `i`nteger, `r`eal, `n`umber, `l`ogical or `a`ny; `s`hift, which
  /// becomes an int32; or `=`, which shares a type with the first.
  std::string_view classes;
  std::function<ir::Expr(const Call&)> rule;
  bool gives_real = false;  ///< What `kind` is a kind of.
};

/// Null if there is none.
const Elemental* find_elemental(std::string_view name);

}  // namespace sporkle::compiler
