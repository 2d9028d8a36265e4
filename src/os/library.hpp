// Shared libraries that are opened at run time. A function that fails gives null, and `reason`
// then holds the dynamic loader's message.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace sporkle::os {

/// Searches where the system does. The library stays loaded for good.
void* open_library(const char* name, std::string& reason);

/// Loads the contents of a library's file, even where files may not be executed. The library is
/// unloaded with the last copy of the result.
std::shared_ptr<void> load_library(std::string_view binary, std::string& reason);

/// Null if the library lacks it.
void* find_symbol(void* library, const char* name);

/// Names the instruction set and the C library, on which a compiled library depends.
std::string binary_interface();

}  // namespace sporkle::os
