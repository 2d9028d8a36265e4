#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "api/launch.hpp"
#include "core/lru_cache.hpp"
#include "core/pinned.hpp"
#include "ops/conv/problem.hpp"
#include "plan/plan.hpp"
#include "sporkle/report.hpp"
#include "sporkle/tensor.hpp"

namespace sporkle::detail {

/// A convolution's weights on one device, and its plans there. Thread-safe.
class ResidentConv : Pinned {
 public:
  /// How a problem runs here.
  struct Account {
    conv::Problem problem;
    Explanation explanation;
  };

  struct Planned {
    std::shared_ptr<plan::Plan> plan;
    std::shared_ptr<const Account> account;
  };
  struct OnHost {
    Array weights;
    std::optional<Array> bias;

    [[nodiscard]] std::optional<ArrayView> bias_view() const {
      return bias ? std::optional(bias->view()) : std::nullopt;
    }
  };

  /// For inputs of `dtype`. One serves both float32 and float16.
  ResidentConv(const Device& device, const ArrayView& weights, const std::optional<ArrayView>& bias,
               DType dtype, std::string algorithm);

  [[nodiscard]] bool serves(const Device& target, DType dtype) const {
    return target == device() && (dtype == DType::float64) == (weights_.dtype() == DType::float64);
  }

  [[nodiscard]] const Device& device() const { return weights_.device(); }
  [[nodiscard]] const Tensor& weights() const { return weights_; }
  [[nodiscard]] const std::optional<Tensor>& bias() const { return bias_; }

  /// The weights and the bias, in their slots.
  [[nodiscard]] Tensors tensors() const;
  [[nodiscard]] OnHost to_host() const;

  /// With its weights packed. The problem has an output.
  Planned plan_for(const conv::Problem& problem);
  /// Null if the batch is empty.
  std::shared_ptr<const Account> run(const conv::Problem& problem, const Tensor& output,
                                     const Tensor& input, const std::optional<Tensor>& residual);
  void forget_plan(const conv::Problem& problem);

 private:
  Planned make_plan(const conv::Problem& problem);

  Tensor weights_;
  std::optional<Tensor> bias_;
  std::string algorithm_;

  std::mutex mutex_;
  LruCache<conv::Problem, Planned> plans_{16};
  std::map<std::string, std::weak_ptr<const hal::Buffer>> packings_;
};

}  // namespace sporkle::detail
