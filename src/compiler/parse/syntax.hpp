// A kernel file as it was written. No name has been looked up, and no type is known.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/source.hpp"

namespace sporkle::compiler::syntax {

struct Name {
  std::string text;
  Location at;
};

struct Expression {
  enum class Kind : std::uint8_t {
    absent,
    integer,
    real,
    bits,
    logical,
    name,
    reference,    ///< A name with arguments or subscripts.
    operation,    ///< Parentheses are the operation "(".
    range,        ///< First, last and stride, any of which may be absent.
    constructor,  ///< [a, b, c]
  };

  Kind kind = Kind::absent;
  Location at{};
  std::string text{};
  std::vector<Expression> operands{};
  std::string keyword{};  ///< If it is an argument that has one.
  int depth = 0;

  [[nodiscard]] bool is_absent() const { return kind == Kind::absent; }
};

struct TypeName {
  enum class Base : std::uint8_t { integer, real, logical };

  Base base;
  Expression kind;
};

enum class Intent : std::uint8_t { unstated, in, out, inout };

struct Declaration {
  Name name;
  TypeName type;
  std::vector<Expression> bounds{};  ///< Upper bounds, or ranges.
  Intent intent = Intent::unstated;
  bool is_value = false;
  bool is_parameter = false;
  Expression initial{};
};

struct Use {
  struct Item {
    Name local;
    Name original;
  };

  Name module;
  bool is_only = false;
  std::vector<Item> items{};
};

struct Specification {
  std::vector<Use> uses;
  std::vector<Declaration> declarations;
  std::vector<Name> shared;
  bool is_private = false;  ///< By default.
  std::vector<Name> public_names;
  std::vector<Name> private_names;
};

struct Statement;
using Body = std::vector<Statement>;

/// Of an `if`, with its condition; or of a `select case`, with its values. A default has none.
struct Branch {
  std::vector<Expression> tests;
  Body body;
};

struct Locality {
  enum class Kind : std::uint8_t { local, local_init, reduce };

  Kind kind;
  Name operation;
  Name variable;
};

struct Statement {
  /// With what `operands` holds.
  enum class Kind : std::uint8_t {
    assignment,  ///< The target and the value.
    call,        ///< A reference.
    if_,
    select,      ///< The selector.
    do_,         ///< The variable and a range.
    do_while,    ///< The condition, which may be absent.
    concurrent,  ///< Each index and its range; then the mask, which may be absent.
    block,
    exit,
    cycle,
    return_,
  };

  Kind kind;
  Location at;
  std::vector<Expression> operands{};
  std::string label{};  ///< A construct's own, or the one that `exit` or `cycle` names.
  Body body{};
  std::vector<Branch> branches{};
  std::vector<Locality> localities{};
  Specification specification{};  ///< A block's; or the indices, if their loop gives them a type.
};

/// The `!@kernel` line.
struct Directive {
  std::vector<Expression> local_size;
  std::vector<Expression> groups;
};

struct Procedure {
  Name name;
  std::vector<Name> dummies{};
  std::optional<Name> result{};  ///< A function's.
  bool is_elemental = false;
  bool is_pure = false;
  std::optional<Directive> directive{};
  Specification specification{};
  Body body{};
  std::vector<Procedure> procedures{};
};

struct Module {
  Name name;
  Specification specification{};
  std::vector<Procedure> procedures{};
};

struct File {
  std::vector<Module> modules;
  std::vector<Procedure> procedures;  ///< Those outside any module.
};

}  // namespace sporkle::compiler::syntax
