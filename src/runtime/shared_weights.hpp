// How a layer's or a model's weights are packed on a device, and shared among its plans.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "device/runtime.hpp"
#include "plan/recipe.hpp"

namespace sporkle::detail {

/// Buffers by name, each of which lasts while somebody holds it. It is thread-safe.
class SharedWeights {
 public:
  using Buffer = std::shared_ptr<const hal::Buffer>;

  /// `make` runs under no lock. If it throws, nothing is kept.
  Buffer find_or_make(const std::string& name, const std::function<Buffer()>& make);

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const hal::Buffer>> buffers_;
  std::size_t size_to_prune_ = 0;
};

/// Runs the pack steps of a convolution's recipe, and gives the packed buffer. The bias may be
/// null.
SharedWeights::Buffer pack_weights(hal::Runtime& runtime, const plan::Recipe& recipe,
                                   const hal::Buffer& weights, const hal::Buffer* bias);

/// Makes room in `recipe` for some of the steps of another.
void reserve_scratch(plan::Recipe& recipe, const std::vector<plan::Step>& steps,
                     const plan::Recipe& origin);

}  // namespace sporkle::detail
