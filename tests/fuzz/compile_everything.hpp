#pragma once

#include <string_view>

#include "compiler/check/check.hpp"
#include "compiler/emit/emit.hpp"
#include "compiler/parse/parser.hpp"

namespace sporkle::testing {

/// Takes every kernel through every pass. False if the text is refused, as most are.
inline bool compile_everything(std::string_view text) try {
  const compiler::Source source("fuzzed", text);
  source.explaining([&] {
    const compiler::syntax::File file = compiler::parse(source);
    for (const auto* const kernel : compiler::kernels_of(file)) {
      const auto program = compiler::check(file, *kernel);
      const compiler::Variant variant{.is_checked = text.size() % 2 == 0, .threads = 64};
      emit_c(*program, variant);
      for (const auto& launch : program->launches) emit_glsl(*program, launch, variant);
    }
  });
  return true;
} catch (const InputError&) {
  return false;
}

}  // namespace sporkle::testing
