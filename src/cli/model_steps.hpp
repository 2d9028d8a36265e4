// A model's steps, for `run --explain` and `bench`.
#pragma once

#include <string>

#include "cli/output.hpp"
#include "sporkle/model_info.hpp"

namespace sporkle::cli {

/// Neither has times unless the measurement passed its check.
std::string describe(const ModelMeasurement& measurement);
Json with_steps(Json object, const ModelMeasurement& measurement);

/// The same two, for steps that were not measured.
std::string describe(const ModelExplanation& predicted);
Json with_steps(Json object, const ModelExplanation& predicted);

}  // namespace sporkle::cli
