// What a model is made from, and what Sporkle reports about it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sporkle/report.hpp"
#include "sporkle/tune.hpp"
#include "sporkle/types.hpp"

namespace sporkle {

struct ModelOptions {
  Precision precision = Precision::strict;
  /// What the weights and activations are stored as, if not as the model has them. Sums and
  /// statistics are float32, and the inputs and outputs stay the model's.
  std::optional<DType> dtype{};
  /// By name, for finding a fault. docs/models.md lists them.
  std::vector<std::string> skip_passes{};
};

/// A model's files, in memory.
struct ModelSource {
  std::string onnx;
  std::map<std::string, std::string> external_files{};  ///< By the locations that the model gives.
};

/// An input or an output, as the model declares it.
struct ModelPort {
  static constexpr std::int64_t kFree = -1;

  std::string name;
  DType dtype = DType::float32;
  std::optional<Shape> shape{};  ///< Empty if even its rank is free. An extent may be kFree.
  std::vector<std::string> axis_names{};  ///< Such as "batch", or empty, for each extent.
  /// The tensors of a sequence travel as "name[0]", "name[1]" and so on.
  bool is_sequence = false;
  bool is_optional = false;  ///< It may be absent.
  /// Such as "string", if its type is one that Sporkle lacks. `dtype` then means nothing.
  std::string unsupported_type{};
};

/// What a model's file holds, whether or not Sporkle can run it.
struct ModelSummary {
  std::vector<ModelPort> inputs;
  std::vector<ModelPort> outputs;
  std::map<std::string, std::string> metadata;
  std::int64_t opset = 0;
  /// How many nodes each has, also in subgraphs and in the model's functions.
  std::map<std::string, std::int64_t> operators;
  std::int64_t parameters = 0;  ///< The elements of its weights and other constants.
  std::size_t parameter_bytes = 0;
  std::vector<std::string> lacks;  ///< Each thing that Sporkle does not support, with its nodes.
};

struct ModelExplanation {
  struct Step {
    std::string name;       ///< Of the first of the model's nodes that it does.
    std::string operation;  ///< For people to read, such as "conv 3x3, add, relu".
    Shape shape;            ///< Of its result.
    Choice choice;
    double seconds = 0;     ///< Predicted by `explain`, and measured by `benchmark`.
    double flop_count = 0;  ///< Of a convolution or a matrix product, by the direct algorithm.
  };

  std::string device;
  std::vector<Step> steps;
  std::size_t activation_bytes = 0;  ///< The buffers for the tensors between the steps.
  std::size_t live_bytes = 0;        ///< The most of those tensors that are needed at once.
  std::size_t scratch_bytes = 0;     ///< The algorithms' own.
};

struct ModelMeasurement {
  Measurement whole;
  ModelExplanation parts;  ///< With measured times.
};

struct ModelTuneResult : TuneResult {
  std::string name;
  std::int64_t count = 0;  ///< The steps that it serves.
};

}  // namespace sporkle
