#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "device/device.hpp"

namespace sporkle::model {

/// A model's constants on one device, shared by its plans for different shapes. Thread-safe.
class Weights {
 public:
  using Buffer = std::shared_ptr<const hal::Buffer>;

  /// `key` tells the contents from all others. The buffer lasts while a plan holds it.
  Buffer find_or_make(const std::string& key, const std::function<Buffer()>& make) {
    std::unique_lock lock(mutex_);
    if (Buffer known = buffers_[key].lock()) return known;
    lock.unlock();
    Buffer made = make();
    lock.lock();
    buffers_[key] = made;
    return made;
  }

  void forget_dropped() {
    const std::scoped_lock lock(mutex_);
    std::erase_if(buffers_, [](const auto& entry) { return entry.second.expired(); });
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const hal::Buffer>> buffers_;
};

}  // namespace sporkle::model
