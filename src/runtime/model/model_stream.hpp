// A model's batches, through the juggler.
#pragma once

#include <memory>

#include "runtime/model_executable.hpp"

namespace sporkle::detail {

/// A batch is the one needed input that `fixed` leaves out. `fixed` is copied, and becomes
/// constants.
Stream open_model_stream(const std::shared_ptr<ModelExecutable>& executable,
                         const ModelInputs& fixed, const StreamOptions& options);

}  // namespace sporkle::detail
