#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "sporkle/model_info.hpp"

namespace sporkle::cli {

/// Writes an ONNX model of float32, node by node. Each function returns its value's name.
class OnnxWriter {
 public:
  using Integers = std::vector<std::int64_t>;
  using Attributes = std::map<std::string, std::variant<std::int64_t, Integers>>;

  std::string input(const Shape& shape);
  /// Normally distributed.
  std::string weights(const Shape& shape, double deviation, double mean = 0);
  std::string integers(const Integers& values);
  std::string node(const std::string& type, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {});

  [[nodiscard]] ModelSource finish(const std::string& output) const;

 private:
  std::string new_name();

  std::string graph_;
  int names_ = 0;
  // NOLINTNEXTLINE(*-random-generator-seed): every report has the same networks.
  std::minstd_rand random_{1};
};

}  // namespace sporkle::cli
