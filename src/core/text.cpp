#include "core/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <system_error>

#include "core/error.hpp"

namespace sporkle {

std::vector<std::string> split(std::string_view text, char separator) {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
    const std::size_t first = piece.find_first_not_of(kSpaces);
    if (first == std::string_view::npos) continue;
    pieces.emplace_back(piece.substr(first, piece.find_last_not_of(kSpaces) + 1 - first));
  }
  return pieces;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::string_view utf8_text(std::string_view bytes, std::string_view what) {
  if (bytes.find('\0') != std::string_view::npos)
    fail("this is binary or UTF-16; save {} as UTF-8 text", what);
  return without_byte_order_mark(bytes);
}

std::string lower_case(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return lower;
}

std::string errno_text(int code) {
  return std::generic_category().message(code);
}

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.4g} {}", value, kUnits.at(unit));
}

}  // namespace sporkle
