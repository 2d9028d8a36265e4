// Free-form Fortran as tokens: comments dropped, continued lines joined, and letters in lower case.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/source.hpp"

namespace sporkle::compiler {

struct Token {
  enum class Kind : std::uint8_t {
    name,  ///< Keywords too, since Fortran reserves none.
    integer,
    real,
    bits,  ///< Such as z'ff', which becomes "zff".
    string,
    symbol,  ///< Comparisons are spelled as ==, and "@" begins a directive.
    end_of_statement,
    end_of_file,
  };

  Kind kind;
  std::string text;
  Location at;
};

std::vector<Token> tokenize(const Source& source);

}  // namespace sporkle::compiler
