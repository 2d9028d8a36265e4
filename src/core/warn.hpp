#pragma once

#include <functional>
#include <string_view>

namespace sporkle {

/// Reports something that the user should know, and that stops nothing.
using Warn = std::function<void(std::string_view message)>;

}  // namespace sporkle
