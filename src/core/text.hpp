#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sporkle {

/// The number that all of `text` spells, in any locale.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* const last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, value);
  if (error != std::errc() || end != last) return std::nullopt;
  return value;
}

/// The non-empty pieces between separators, without the spaces around them.
std::vector<std::string> split(std::string_view text, char separator);

std::string_view without_byte_order_mark(std::string_view text);

/// The same, but throws InputError if the bytes of `what` are binary or UTF-16.
std::string_view utf8_text(std::string_view bytes, std::string_view what);

/// ASCII letters only, in any locale.
std::string lower_case(std::string_view name);

/// What a value of errno means.
std::string errno_text(int code);

/// "1.5 GiB".
std::string format_bytes(std::uint64_t bytes);

}  // namespace sporkle
