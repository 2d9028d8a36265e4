// A run's variables: from the caller's inputs, and through each segment.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "onnx/segment.hpp"
#include "sporkle/model.hpp"

namespace sporkle::model {

/// A datum whose elements are on the host, on a device, or both. With neither, it is only a shape.
class StoredDatum final : public Datum {
 public:
  /// `name` is the input's. An array of another dtype is converted when it is used.
  StoredDatum(Type own, std::string name, std::optional<ArrayView> array);
  StoredDatum(Type own, Tensor tensor);
  /// It keeps them.
  StoredDatum(const Constant& values, Role role);

  static StoredDatum& of(Datum& datum) { return static_cast<StoredDatum&>(datum); }

  [[nodiscard]] const std::optional<ArrayView>& array() const { return array_; }
  /// Uploads it, unless it is there already.
  const Tensor& tensor_on(const Device& device);

 private:
  [[nodiscard]] Array read() const override;

  std::string name_;
  std::optional<Array> converted_;
  std::optional<ArrayView> array_;
  std::optional<Tensor> tensor_;
};

using GivenInputs = std::map<std::string, std::variant<Shape, ArrayView, Tensor>>;

/// Whether an input whose shape the model fixes may be left out.
enum class Purpose : std::uint8_t { question, run };

/// Checks the inputs against the model's, and refers to their arrays. Those in `fixed` become
/// constants, and the random operators draw by `call_number`.
Variables variables_of(const Network& network, const GivenInputs& inputs, Purpose purpose,
                       const ModelInputs& fixed = {}, std::uint32_t call_number = 0);

/// Assigns what a segment leaves, given its graph's outputs, and drops what is no longer needed.
void advance(Variables& variables, const Network& network, const Segment& segment,
             const SizeValues& sizes, const std::vector<Tensor>& outputs);

/// Whether the port's declaration allows that shape.
bool suits(const ModelPort& port, const Shape& shape);
bool is_fixed(const ModelPort& port);
std::string format_declared(const ModelPort& port);

}  // namespace sporkle::model
