#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "sporkle/bench.hpp"

namespace sporkle::io {

/// Reads a JSON list of layers. An InputError, from `validate` too, names the file and the layer.
std::vector<BenchLayer> read_suite(const std::filesystem::path& path,
                                   const std::function<void(const BenchLayer&)>& validate);

}  // namespace sporkle::io
