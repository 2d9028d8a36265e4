// What a Conv2d points to: its options, and its weights on each device that has needed them.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "api/context_state.hpp"
#include "api/resident_conv.hpp"
#include "api/stream_state.hpp"
#include "ops/conv/pieces.hpp"
#include "ops/conv/validate.hpp"

namespace sporkle::detail {

/// Thread-safe.
class ConvState : Pinned {
 public:
  /// With "auto" the weights wait on the CPU, and go to each other device when it first needs them.
  ConvState(Device on, const ArrayView& weights, const std::optional<ArrayView>& bias,
            Conv2dOptions given);

  /// These validate. A host residual is converted to the job's `dtype`, but never rounded to
  /// float16.
  [[nodiscard]] conv::Problem problem(const conv::TensorType& input,
                                      const std::optional<conv::TensorType>& residual = {}) const;
  [[nodiscard]] conv::Problem problem(DType dtype, const ArrayView& input,
                                      const std::optional<ArrayView>& residual) const;

  /// The weights and the bias, with all the precision that they were given.
  [[nodiscard]] ResidentConv::OnHost to_host() const;

  /// A problem on tensors, and its output's shape.
  struct Request {
    Shape input;
    conv::Problem problem;
    Shape output;
  };
  /// Validating takes as long as a launch, so the latest answer is kept.
  std::shared_ptr<const Request> request(const Tensor& input,
                                         const std::optional<Tensor>& residual);

  ResidentConv& on(const Device& target, DType dtype);
  /// With "auto", tensors are computed where they are.
  ResidentConv& beside(const Tensor& input);

  [[nodiscard]] schedule::Chooser::Holds holds();
  std::shared_ptr<schedule::Job> job_for(const conv::Problem& problem);

  /// These two become the last call.
  void run(ResidentConv& resident, const conv::Problem& problem, const Tensor& output,
           const Tensor& input, const std::optional<Tensor>& residual, schedule::Pick pick = {});
  /// Writes to the memory of `output`, which is dense, aligned and its own.
  void run_from_host(const conv::Problem& problem, const ArrayView& output, const ArrayView& input,
                     const std::optional<ArrayView>& residual);

  StreamPlan plan_stream(const Device& target, const Shape& shape, DType dtype);

  /// For a host array.
  [[nodiscard]] Explanation explain(const Device& target, const conv::Problem& problem,
                                    const schedule::Pick& pick) const;
  [[nodiscard]] Explanation explain_last();

  const Device device;
  ContextState* const automatic;  ///< Null if the device was named.
  const Conv2dOptions options;
  ResidentConv origin;

 private:
  struct Call {
    std::shared_ptr<const ResidentConv::Account> account;
    schedule::Pick pick;
    std::optional<Device> device;
  };

  ResidentConv* find(const Device& target, DType dtype);
  [[nodiscard]] ResidentConv::Account account_for(const Device& target, const conv::Problem& whole,
                                                  const std::optional<conv::Pieces>& pieces) const;
  void remember(Call call);
  void run_from_host_on(const Device& target, const conv::Problem& problem, const ArrayView& output,
                        const ArrayView& input, const std::optional<ArrayView>& residual,
                        schedule::Pick pick);

  // Those that the origin has rounded to float32.
  std::optional<Array> wide_weights_;
  std::optional<Array> wide_bias_;

  std::mutex copying_mutex_;
  std::mutex jobs_mutex_;
  LruCache<conv::Problem, std::shared_ptr<schedule::Job>> jobs_{16};

  std::mutex mutex_;  // The chooser takes it, so nothing slow is done under it.
  std::list<ResidentConv> copies_;
  std::shared_ptr<const Request> last_request_;
  Call last_call_;
};

}  // namespace sporkle::detail
