#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "core/pinned.hpp"
#include "device/device.hpp"

namespace sporkle::hal {

/// A device's compiled shaders, by source. Every step of every new plan is looked up here. Once
/// there are many, it forgets the one that has gone unused for longest. Thread-safe.
class ProgramCache : Pinned {
 public:
  /// Null if it is absent.
  std::shared_ptr<const Program> find(const GlslSource& source);
  /// Returns the program that is kept, which is another thread's if that was quicker.
  std::shared_ptr<const Program> insert(const GlslSource& source,
                                        std::shared_ptr<const Program> program);

 private:
  struct Hash {
    std::size_t operator()(const GlslSource& source) const;
  };

  struct Entry {
    std::shared_ptr<const Program> program;
    std::uint64_t last_use = 0;
  };

  std::mutex mutex_;
  std::unordered_map<GlslSource, Entry, Hash> entries_;
  std::uint64_t uses_ = 0;
};

}  // namespace sporkle::hal
