#include "compiler/emit/library.hpp"

#include <utility>

namespace sporkle::compiler {
namespace {

constexpr std::string_view kHeading = "\n// @ ";

std::string instance_of(std::string_view text, ir::Type type) {
  const bool is_wide = bits_of(type) == 64;
  std::string instance(text);
  for (const auto& [mark, meaning] :
       {std::pair<std::string_view, std::string_view>("$S", suffix_of(type)),
        {"$T", spelling_of(type)},
        {"$U", is_wide ? "uint64_t" : "uint"},
        {"$BITS", is_wide ? "64" : "32"}}) {
    for (std::size_t at = 0; (at = instance.find(mark, at)) != std::string::npos;)
      instance.replace(at, mark.size(), meaning);
  }
  return instance;
}

}  // namespace

std::string_view suffix_of(ir::Type type) {
  constexpr std::string_view kSuffixes[] = {"b", "i32", "i64", "f32", "f64"};
  return kSuffixes[static_cast<int>(type)];
}

std::string_view spelling_of(ir::Type type) {
  constexpr std::string_view kSpellings[] = {"bool", "int", "int64_t", "float", "double"};
  return kSpellings[static_cast<int>(type)];
}

std::string link_library(std::string_view library, std::string_view code) {
  using enum ir::Type;
  std::string functions;
  for (std::size_t at = 0; (at = library.rfind(kHeading)) != std::string_view::npos;
       library = library.substr(0, at)) {
    const std::string_view section = library.substr(at + kHeading.size());
    const std::string_view heading = section.substr(0, section.find('\n'));
    const std::string_view name = heading.substr(0, heading.find(' '));
    for (const auto& [type, kinds] :
         {std::pair(real64, "rd"), {real32, "rf"}, {int64, "il"}, {int32, "iw"}, {logical, "b"}}) {
      const std::string call = fmt::format("{}_{}(", name, suffix_of(type));
      const bool is_called =
          code.find(call) != std::string_view::npos || functions.find(call) != std::string::npos;
      if (is_called && heading.find_first_of(kinds, name.size()) != std::string_view::npos)
        functions.insert(0, instance_of(section.substr(heading.size()), type));
    }
  }
  return std::string(library) + functions;
}

}  // namespace sporkle::compiler
