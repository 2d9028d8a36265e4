// A chain on the CPU, which compiles nothing at run time. It works on a block of elements that
// stays in the cache: moves bring the inputs there as words, the precompiled links take turns, and
// a move stores the result. An array of dense words is used where it lies.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ops/builtin/host_moves.hpp"
#include "ops/builtin/lowering.hpp"
#include "ops/builtin/precompiled.hpp"
#include "ops/builtin/walk.hpp"
#include "sporkle/array.hpp"

namespace sporkle::builtin {

Precompiled host_link(std::string_view function, std::size_t arity, hal::Simd simd);
/// `buffers` has the link's arguments and then its result, from the second place on.
void run_link(Precompiled link, hal::NativeKernel::Buffers& buffers, std::int64_t elements);

/// What a chain does to each block, whatever its sizes. A register is a block of words.
struct HostChain {
  /// Moves one unit of each element between an array and a register.
  struct Transfer {
    std::size_t path;  ///< Among the walk's, and the step's bindings.
    Storage storage;
    std::int64_t unit_bytes;
    std::int64_t unit;
    Moves moves;
    std::size_t target;
  };
  struct Fill {
    WordChain::Value value;  ///< A constant, or a word of a scalar input.
    std::size_t target;
  };
  struct Call {
    Precompiled link;
    std::vector<std::size_t> registers{};  ///< The arguments', and then the result's.
  };

  HostChain(const WordChain& chain, hal::Simd simd);

  /// Whether each load can go straight to its store.
  [[nodiscard]] bool is_copy() const;

  std::vector<Fill> fills;
  std::vector<Transfer> loads;
  std::vector<Call> calls;
  std::vector<Transfer> stores;
  std::size_t registers = 0;
};

plan::Step host_step(std::shared_ptr<const HostChain> chain, const Walk& walk,
                     std::span<const MapInput> inputs, const hal::Machine& machine);

/// One function, now, on float32 arrays of one shape.
Array apply_on_host(std::string_view function, const std::vector<Array>& arguments);

}  // namespace sporkle::builtin
