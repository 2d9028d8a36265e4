#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "compiler/check/builder.hpp"
#include "compiler/parse/syntax.hpp"
#include "core/pinned.hpp"

namespace sporkle::compiler {

struct Scope;

struct Callee {
  const syntax::Procedure* procedure;
  const Scope* host;
};

/// A procedure of the module sporkle_kernel.
struct Builtin {
  std::string name;
};

using Symbol = std::variant<Value, Callee, Builtin>;

/// The names of a module, a procedure or a construct.
struct Scope : Pinned {
  explicit Scope(const Scope* outer = nullptr) : host(outer) {}

  /// Null if nothing has the name, which may then be an intrinsic's.
  [[nodiscard]] const Symbol* find(const std::string& name) const {
    if (const auto found = symbols.find(name); found != symbols.end()) return &found->second;
    if (const auto found = imports.find(name); found != imports.end()) return found->second;
    return host != nullptr ? host->find(name) : nullptr;
  }

  void declare(const syntax::Name& name, Symbol symbol) {
    if (!symbols.emplace(name.text, std::move(symbol)).second)
      refuse(name.at, "'{}' is declared twice", name.text);
  }

  const Scope* host;
  std::map<std::string, Symbol> symbols;
  std::map<std::string, const Symbol*> imports;
};

}  // namespace sporkle::compiler
