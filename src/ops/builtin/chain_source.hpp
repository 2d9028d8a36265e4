// A chain on a GPU, where it is one kernel that takes its sizes and strides as scalars.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/builtin/definitions.hpp"
#include "ops/builtin/lowering.hpp"
#include "ops/builtin/walk.hpp"

namespace sporkle::builtin {

/// Its arrays are the inputs that are arrays, and then the output.
Definition chain_definition(const WordChain& chain, std::size_t rank);

/// Replaces `scalars` by that kernel's.
void list_chain_scalars(const WordChain& chain, const Walk& walk, std::span<const MapInput> inputs,
                        std::vector<double>& scalars);

}  // namespace sporkle::builtin
