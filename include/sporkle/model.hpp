// Models from ONNX files; see docs/models.md.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sporkle/array.hpp"
#include "sporkle/bench.hpp"
#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/model_info.hpp"
#include "sporkle/stream.hpp"
#include "sporkle/tensor.hpp"
#include "sporkle/tiling.hpp"
#include "sporkle/tune.hpp"

namespace sporkle {

namespace detail {
class ModelExecutable;
}  // namespace detail

using ModelInputs = std::map<std::string, ArrayView>;
using ModelTensors = std::map<std::string, Tensor>;

/// Inputs by their shapes alone. One whose shape the model fixes may be left out, and one whose
/// values decide other shapes must be an array.
using ModelShapes = std::map<std::string, std::variant<Shape, ArrayView>>;

/// A handle, and thread-safe. A call is one submission if it `can_stream`. The first few input
/// shapes compile its kernels, and any other then costs microseconds for each step.
class SPORKLE_API Model {
 public:
  /// An InputError lists all that the model has and Sporkle lacks.
  Model(const Device& device, const std::filesystem::path& path, const ModelOptions& options = {});
  static Model from_source(const Device& device, ModelSource source,
                           const ModelOptions& options = {});

  /// From which an equal model can be made, anywhere.
  [[nodiscard]] ModelSource source() const;
  /// The files that held its external data, relative to the model's folder.
  [[nodiscard]] const std::vector<std::string>& external_files() const;

  [[nodiscard]] const std::vector<ModelPort>& inputs() const;
  [[nodiscard]] const std::vector<ModelPort>& outputs() const;
  /// The file's metadata_props.
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const;

  /// A model that computes only what those outputs need, and shares the weights. Asking again for
  /// the same names is quick.
  [[nodiscard]] Model with_outputs(const std::vector<std::string>& names) const;

  /// False if it draws random numbers, or if a call waits for the device midway: for a loop, or for
  /// a size or a branch that depends on the data. Such a model cannot be streamed or recorded in a
  /// Sequence. If it waits, the other questions about it need every input's values, and run it.
  [[nodiscard]] bool can_stream(const ModelShapes& inputs = {}) const;
  [[nodiscard]] std::map<std::string, Shape> output_shapes(const ModelShapes& inputs = {}) const;

  /// Inputs of any dtype are converted. An image that would not fit is cut into tiles, if that
  /// gives the same result. Blended tiles must be asked for, and come with a warning.
  [[nodiscard]] std::map<std::string, Array> run(const ModelInputs& inputs,
                                                 const TileOptions& options = {}) const;
  /// How `run` would cut those inputs. Empty if it would not.
  [[nodiscard]] std::optional<Tiling> tiling(const ModelShapes& inputs,
                                             const TileOptions& options = {}) const;

  /// These two may return before the outputs are computed. `arrays` are further inputs, which are
  /// converted and uploaded. Without those, a call may be part of a Sequence.
  [[nodiscard]] ModelTensors run_tensors(const ModelTensors& inputs,
                                         const ModelInputs& arrays = {}) const;
  void run_into(const ModelTensors& outputs, const ModelTensors& inputs,
                const ModelInputs& arrays = {}) const;

  /// A batch is the one input that `fixed` leaves out, and its result has all the outputs, in
  /// order. `fixed` is copied.
  [[nodiscard]] Stream stream(const ModelInputs& fixed = {},
                              const StreamOptions& options = {}) const;

  /// Tunes each distinct convolution and matrix product. A result has the name of its first step.
  std::vector<ModelTuneResult> tune(const ModelShapes& inputs = {},
                                    const TuneOptions& options = {});

  /// The steps that would run, with predicted times.
  [[nodiscard]] ModelExplanation explain(const ModelShapes& inputs = {}) const;

  /// Times the whole and each step, on random data where only a shape is given. The outputs are
  /// checked against `expected`, or if that is empty against the CPU's, from the graph with no
  /// passes.
  [[nodiscard]] ModelMeasurement benchmark(const ModelShapes& inputs = {},
                                           const BenchOptions& options = {},
                                           const ModelInputs& expected = {}) const;

 private:
  explicit Model(std::shared_ptr<detail::ModelExecutable> state);

  std::shared_ptr<detail::ModelExecutable> state_;
};

/// Reads a model's file, and throws InputError only if that is damaged or inconsistent.
SPORKLE_API ModelSummary inspect_model(const std::filesystem::path& path);

}  // namespace sporkle
