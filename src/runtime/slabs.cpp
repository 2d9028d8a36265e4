#include "runtime/slabs.hpp"

#include <algorithm>

#include "core/shape.hpp"
#include "plan/pacing.hpp"
#include "runtime/device.hpp"
#include "runtime/sequence.hpp"
#include "runtime/tensors.hpp"

namespace sporkle::detail {
namespace {

std::size_t item_bytes(const Tensor& tensor) {
  return byte_count(tensor.shape(), tensor.dtype()) / static_cast<std::size_t>(tensor.shape()[0]);
}

// Returns once it is done, since the recording is not kept.
hal::Fence copy_items(const Tensor& source, std::int64_t from, const Tensor& destination,
                      std::int64_t to, std::int64_t items) {
  const auto bytes = [&](std::int64_t count) {
    return static_cast<std::size_t>(count) * item_bytes(source);
  };
  if (bytes(items) == 0) return 0;
  hal::Runtime& runtime = runtime_of(source.device());
  hal::CommandList commands = runtime.command_list();
  plan::add_copy(commands,
                 {Access::state(source).buffer.get(), bytes(from),
                  Access::state(destination).buffer.get(), bytes(to), bytes(items)},
                 runtime);
  return runtime.start(commands)->fence();
}

}  // namespace

bool is_too_large(const Tensor& tensor) {
  const TensorState& state = Access::state(tensor);
  return state.buffer->size() > runtime_of(state.device).capabilities().max_buffer_bytes;
}

bool run_in_slabs(const std::vector<Tensor>& tensors, const SlabRun& run) {
  constexpr std::size_t kAmpleSlab = 256 * kMiB;  // Larger ones would run no faster.
  if (std::ranges::none_of(tensors, is_too_large)) return false;
  const Tensor& output = tensors.back();
  const std::size_t most = runtime_of(output.device()).capabilities().max_buffer_bytes;
  const std::size_t largest = item_bytes(std::ranges::max(tensors, {}, item_bytes));
  if (largest > most) return false;
  refuse_while_recording("a call on a tensor that is larger than a kernel can index");

  const std::int64_t items = output.shape().front();
  const auto step =
      static_cast<std::int64_t>(std::max<std::size_t>(std::min(most, kAmpleSlab) / largest, 1));
  for (std::int64_t first = 0; first < items; first += step) {
    const std::int64_t count = std::min(step, items - first);
    std::vector<Tensor> slabs;
    for (const Tensor& tensor : tensors) {
      Shape shape = tensor.shape();
      shape.front() = count;
      slabs.push_back(uninitialised(tensor.device(), shape, tensor.dtype(), tensor.layout()));
      if (&tensor != &output) copy_items(tensor, first, slabs.back(), 0, count);
    }
    run(slabs);
    note_written(Access::state(output), copy_items(slabs.back(), 0, output, first, count));
  }
  return true;
}

}  // namespace sporkle::detail
