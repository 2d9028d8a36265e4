// A model's calls on host arrays: whole, or in tiles that go through a stream.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runtime/model_executable.hpp"

namespace sporkle::detail {

/// If memory runs out, it tries again in smaller tiles.
std::map<std::string, Array> run_whole_or_tiled(const std::shared_ptr<ModelExecutable>& executable,
                                                const ModelInputs& inputs,
                                                const TileOptions& options);

/// How that would cut the inputs. Empty if it would not.
std::optional<Tiling> tiling_of(ModelExecutable& executable, const ModelShapes& inputs,
                                const TileOptions& options);

/// Those of a call that asks for no tiles, also if only tiles bring it within the limits.
std::map<std::string, Shape> output_shapes_of(ModelExecutable& executable,
                                              const ModelShapes& inputs);

}  // namespace sporkle::detail
