#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string_view>

#include "io/file.hpp"

namespace sporkle::io {

/// Refuses a file that is too large or too deeply nested, and a key that is given twice.
nlohmann::json read_json(InputFile& file, std::uint64_t max_bytes);

/// The message without the library's own prefix.
std::string_view explanation_of(const nlohmann::json::exception& error);

}  // namespace sporkle::io
