# Parsing these headers takes about half of the time of a build, and of a run of clang-tidy.
function(sporkle_precompile target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex>
    <optional> <ranges> <set> <span> <string> <thread> <variant> <vector>
    <fmt/format.h> <fmt/ranges.h> ${ARGN})
endfunction()
