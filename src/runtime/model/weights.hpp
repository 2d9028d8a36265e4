#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "device/runtime.hpp"
#include "graph/constant.hpp"
#include "plan/recipe.hpp"

namespace sporkle::model {

/// A model's constants on one device. Each is found by its origin, so all the model's graphs share
/// one copy, which lasts while somebody holds it. It is thread-safe.
class Weights {
 public:
  using Buffer = std::shared_ptr<const hal::Buffer>;

  explicit Weights(hal::Runtime& runtime) : runtime_(runtime) {}

  /// Dense, and stored as `dtype`.
  Buffer plain(const Constant& values, DType dtype);
  /// As the recipe's pack steps leave them. The plain ones are in memory only meanwhile.
  Buffer packed(const Constant& filters, const Constant& bias, DType dtype, std::int64_t groups,
                const plan::Recipe& recipe);

  void forget_dropped();

 private:
  Buffer upload(const Constant& values, DType dtype, hal::Lifetime lifetime);
  Buffer find_or_make(const std::string& key, const std::function<Buffer()>& make);

  hal::Runtime& runtime_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const hal::Buffer>> buffers_;
};

/// Makes room in `recipe` for some of the steps of another.
void reserve_scratch(plan::Recipe& recipe, const std::vector<plan::Step>& steps,
                     const plan::Recipe& origin);

}  // namespace sporkle::model
