// A tensor may be larger than a kernel can index. An operation whose results along the first axis
// are independent then runs on a few of them at a time, which are copied to and from smaller
// tensors.
#pragma once

#include <functional>
#include <vector>

#include "sporkle/tensor.hpp"

namespace sporkle::detail {

/// Takes the same range of each tensor's first axis, in the order given.
using SlabRun = std::function<void(const std::vector<Tensor>& slabs)>;

/// The tensors are of one device, and agree in their first extent. The last is the output. Returns
/// false, having done nothing, if none is too large, or if slabs would be too large as well.
bool run_in_slabs(const std::vector<Tensor>& tensors, const SlabRun& run);

/// Whether a kernel could not index all of it.
bool is_too_large(const Tensor& tensor);

}  // namespace sporkle::detail
