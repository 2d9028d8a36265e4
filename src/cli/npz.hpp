// NumPy's .npz files, which are zip archives of .npy files.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "sporkle/array.hpp"

namespace sporkle::cli {

/// The arrays by name, in the file's order. They may be compressed.
std::vector<std::pair<std::string, Array>> load_npz(const std::string& path);

/// Without compression, as numpy.savez writes. The file is replaced whole or not at all.
void save_npz(const std::string& path,
              const std::vector<std::pair<std::string, ArrayView>>& arrays);

}  // namespace sporkle::cli
