// Finding a size of image that a model takes, for one that it has refused.
#pragma once

#include <string>
#include <vector>

#include "sporkle/model.hpp"

namespace sporkle::cli {

/// A clause to end an error with, which names a size near that of the inputs `images` and the
/// option that gives it. Empty if their size is not the fault, or no size is found.
std::string size_advice(const Model& model, const ModelShapes& inputs,
                        const std::vector<std::string>& images);

}  // namespace sporkle::cli
