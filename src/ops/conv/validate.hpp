// Turns a user's request into a Problem, or into an InputError that gives the operation, the rule
// and the values received. All sizes are checked here, before anything is allocated.
#pragma once

#include <limits>
#include <optional>
#include <string_view>

#include "core/elements.hpp"
#include "ops/conv/problem.hpp"
#include "sporkle/bench.hpp"
#include "sporkle/conv_options.hpp"

namespace sporkle::conv {

struct TensorType {
  Shape shape;
  DType dtype = DType::float32;

  bool operator==(const TensorType&) const = default;
};

/// The dtype of a job whose input is a host array of `given`.
constexpr DType job_dtype(DType given) {
  return is_float(given) && given != DType::bfloat16 ? given : DType::float32;
}

/// The dtypes that host arrays are converted to for a job of dtype `job`. Neither is narrowed to
/// float16.
constexpr DType bias_dtype(DType job) {
  return job == DType::float64 ? job : DType::float32;
}
constexpr DType weight_dtype(DType given, DType job) {
  return given == DType::float16 && job != DType::float64 ? given : bias_dtype(job);
}

/// The operands of a convolution or a matrix product.
struct Request {
  TensorType input;
  TensorType weights;
  std::optional<TensorType> bias{};
  std::optional<TensorType> residual{};
};

/// The rules that do not involve the input.
void validate_weights(const TensorType& weights, const std::optional<TensorType>& bias,
                      const Conv2dOptions& options);

Problem validate_conv(const Request& request, const Conv2dOptions& options);

/// A layer has at least one output.
Problem validate_layer(const BenchLayer& layer);

/// For a tensor that must have the output's shape and dtype.
void validate_like_output(std::string_view operation, std::string_view name,
                          const TensorType& given, const TensorType& output);

/// Has a batch axis if an input of `input_rank` has one.
Shape output_shape(const Problem& problem, std::size_t input_rank);

/// Throws if the device cannot compute in the dtype.
void require_dtype(const hal::Capabilities& device, DType dtype, std::string_view operation);

// These rules hold for matrix products too.
constexpr std::int64_t kMaxExtent = std::numeric_limits<std::int32_t>::max();
void validate_tensor(std::string_view operation, std::string_view name, const TensorType& tensor);
void validate_bias(std::string_view operation, const std::optional<TensorType>& bias,
                   std::int64_t filters);
void validate_activation(std::string_view operation, const Activation& activation);
void validate_dtypes(std::string_view operation, const Request& request);

}  // namespace sporkle::conv
