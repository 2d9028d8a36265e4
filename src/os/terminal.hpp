#pragma once

#include <cstdio>
#include <filesystem>

namespace sporkle::os {

bool is_terminal(std::FILE* stream);

/// Whether what is written to `path` would be mixed with what is printed.
bool is_standard_output(const std::filesystem::path& path);

}  // namespace sporkle::os
