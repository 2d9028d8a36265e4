// Where a GPU's driver puts memory. A kernel reads system memory tens of times more slowly than the
// card's own, and drivers fall back on it without a word.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/pinned.hpp"
#include "sporkle/probe.hpp"

namespace sporkle::hal {

class Buffer;

class Residency : Pinned {
 public:
  /// One way of asking the driver for memory.
  struct Way {
    std::string name;
    bool holds_tensors = false;  ///< It is what Memory::device means.
  };
  struct Placed {
    std::unique_ptr<Buffer> buffer;
    Probe::Location location = Probe::Location::unstated;
  };

  virtual ~Residency() = default;

  [[nodiscard]] virtual std::vector<Way> ways() const = 0;
  /// A buffer for kernels and copies, by its place among the ways.
  virtual Placed allocate_by(std::size_t way, std::size_t bytes) = 0;
  /// How much more fits in the card's own memory, if it has some and the driver says.
  virtual std::optional<std::uint64_t> free_bytes() = 0;
};

}  // namespace sporkle::hal
