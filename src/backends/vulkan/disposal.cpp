#include "backends/vulkan/disposal.hpp"

#include <utility>

namespace sporkle::vulkan {

void Disposal::postpone(std::function<bool()> is_over) noexcept {
  const std::scoped_lock lock(mutex_);
  is_over_ = std::move(is_over);
}

bool Disposal::catch_up() noexcept {
  const std::scoped_lock lock(mutex_);
  if (is_over_ && !is_over_()) return false;
  is_over_ = nullptr;
  for (const auto& destroy : kept_) destroy();
  kept_.clear();
  return true;
}

}  // namespace sporkle::vulkan
