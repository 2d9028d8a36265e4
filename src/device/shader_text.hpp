// What Sporkle learns from a shader's text, so that no kernel has to state it twice.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "device/device.hpp"

namespace sporkle::hal {

/// Names and numbers, and each other mark by itself, as views into `glsl`. Comments are left out.
std::vector<std::string_view> words_of(std::string_view glsl);

/// One of those words, and what is to stand in its place.
struct Replacement {
  std::string_view word;
  std::string with;
};
std::string replaced(std::string_view glsl, std::vector<Replacement> replacements);

/// The bindings that no declaration of the prelude's makes writable, under any constants.
Slots read_only_slots(const GlslSource& source);

/// A shader that launches each of its workgroups as several narrower ones.
struct Narrowed {
  GlslSource source;
  std::uint32_t parts = 1;  ///< As Program::parts.
};

/// The source as it is, unless its constant THREADS is more than `max_threads`. Throws
/// InternalError for one that is too wide, and whose threads work together.
Narrowed narrowed(const GlslSource& source, std::int64_t max_threads);

}  // namespace sporkle::hal
