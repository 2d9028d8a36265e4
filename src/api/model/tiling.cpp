// A model's calls on host arrays: whole, or in tiles that go through a stream.
#include <algorithm>
#include <cstring>
#include <ranges>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "runtime/model/tile_policy.hpp"
#include "runtime/model_executable.hpp"
#include "runtime/sequence.hpp"
#include "sporkle/model.hpp"

namespace sporkle {
namespace {

using NamedArrays = std::map<std::string, Array>;

// Smaller inputs are not weighed beforehand, which would slow their calls.
bool is_large_image(const ArrayView& values) {
  constexpr std::int64_t kLargeElements = 1 << 19;
  return values.size() >= kLargeElements && values.shape().size() >= 3;
}

bool are_tensors(const std::vector<ModelPort>& ports) {
  return std::ranges::none_of(
      ports, [](const ModelPort& port) { return port.is_sequence || port.is_optional; });
}

Tiling summary_of(const model::Mosaic& mosaic, const ModelShapes& tile) {
  Tiling tiling{.tile = mosaic.tile(),
                .counts = {std::ssize(mosaic.cuts[0].offsets), std::ssize(mosaic.cuts[1].offsets)},
                .is_exact = mosaic.is_exact,
                .output_shapes = mosaic.output_shapes};
  for (const std::string& name : mosaic.images | std::views::keys)
    tiling.input_shapes.emplace(name, model::shape_given(tile.at(name)));
  return tiling;
}

/// Collects the results of a call's tiles, which come in order.
class TileCollector {
 public:
  TileCollector(const model::Mosaic& mosaic, Tiling tiling, const TileOptions& options)
      : mosaic_(mosaic), tiling_(std::move(tiling)), options_(options) {
    report();
  }

  [[nodiscard]] std::int64_t done() const { return done_; }

  void paste(const std::string& name, const ArrayView& result) {
    if (!outputs_.contains(name)) {
      Array whole(mosaic_.output_shapes.at(name), result.dtype());
      if (!mosaic_.is_exact) std::memset(whole.data(), 0, byte_count(whole.shape(), whole.dtype()));
      outputs_.emplace(name, std::move(whole));
    }
    mosaic_.paste(name, result, done_, outputs_.at(name));
  }

  void finish_tile() {
    ++done_;
    report();
  }

  NamedArrays take() { return std::move(outputs_); }

 private:
  void report() const {
    if (options_.progress) options_.progress(tiling_, done_);
  }

  const model::Mosaic& mosaic_;
  Tiling tiling_;
  const TileOptions& options_;
  NamedArrays outputs_;
  std::int64_t done_ = 0;
};

// While one tile is computed, the next goes up and the one before comes down and is pasted.
void stream_tiles(const Model& model, const model::Mosaic& mosaic, ModelInputs inputs,
                  const StreamOptions& options, TileCollector& collector) {
  const std::string& name = mosaic.images.begin()->first;
  const ArrayView image = inputs.at(name);
  inputs.erase(name);
  const DType dtype = std::ranges::find(model.inputs(), name, &ModelPort::name)->dtype;
  const Stream stream = model.stream(inputs, options);
  for (std::int64_t pushed = 0; collector.done() < mosaic.count();) {
    if (pushed < mosaic.count() && stream.has_room()) {
      const ArrayView tile = mosaic.cut(name, image, pushed++);
      if (is_float(dtype)) {
        stream.push(tile);
      } else {
        stream.push(model::converted_exactly(tile, dtype, fmt::format("the input '{}'", name)));
      }
    } else if (const std::optional<Stream::Result> result = stream.next()) {
      for (std::size_t number = 0; const ModelPort& port : model.outputs())
        collector.paste(port.name, result->output_at(number++));
      collector.finish_tile();
    }
  }
  stream.finish_trace();
}

}  // namespace

model::TilePolicy Model::tile_policy(const ModelShapes& inputs, const TileOptions& options) const {
  if (options.side < TileOptions::kAuto)
    fail("a tile's side must be 1 or more; got {}", options.side);
  const auto shapes = [this](const ModelShapes& given) { return whole_output_shapes(given); };
  const std::vector<Device>& devices = options.stream.devices;
  return {{state_->model(), inputs, shapes},
          devices.empty() ? std::vector{state_->device()} : devices,
          options.side};
}

std::optional<Tiling> Model::tiling(const ModelShapes& inputs, const TileOptions& options) const {
  return state_->explaining([&]() -> std::optional<Tiling> {
    const model::TilePolicy policy = tile_policy(inputs, options);
    const std::optional<model::Mosaic> mosaic = policy.choose();
    if (!mosaic) return std::nullopt;
    return summary_of(*mosaic, policy.planner().resized(mosaic->tile()));
  });
}

std::map<std::string, Shape> Model::output_shapes(const ModelShapes& inputs) const {
  return state_->explaining([&] {
    try {
      return whole_output_shapes(inputs);
    } catch (const InputError&) {
      std::optional<model::Mosaic> mosaic = tile_policy(inputs, {}).choose();
      if (!mosaic) throw;
      return std::move(mosaic->output_shapes);
    }
  });
}

NamedArrays Model::run_tiles(const model::Mosaic& mosaic, const ModelInputs& inputs,
                             const TileOptions& options) const {
  const auto tile_at = [&](std::int64_t number) {
    ModelInputs tile = inputs;
    for (const std::string& name : mosaic.images | std::views::keys)
      tile.at(name) = mosaic.cut(name, inputs.at(name), number);
    return tile;
  };
  const ModelInputs first = tile_at(0);
  const ModelShapes shapes(first.begin(), first.end());
  if (!mosaic.is_exact) {
    detail::Access::state(detail::Access::nearest(state_->device()))
        .tuner.bench()
        .warn(fmt::format("the model sees further than tiles of {},{} can overlap, so they are "
                          "blended, and the result is approximate",
                          mosaic.tile().height, mosaic.tile().width));
  }
  TileCollector collector(mosaic, summary_of(mosaic, shapes), options);
  if (mosaic.images.size() == 1 && are_tensors(this->inputs()) && are_tensors(outputs()) &&
      can_stream(shapes)) {
    StreamOptions stream = options.stream;
    // A stream on "auto" would begin on the CPU, where one tile may outlast all of a GPU's.
    if (stream.devices.empty()) stream.devices = {state_->device()};
    for (Device& device : stream.devices) device = detail::Access::fixed(device);
    stream_tiles(*this, mosaic, inputs, stream, collector);
    return collector.take();
  }
  while (collector.done() < mosaic.count()) {
    const auto results = state_->explaining([&] { return run_whole(tile_at(collector.done())); });
    for (const auto& [name, result] : results) collector.paste(name, result);
    collector.finish_tile();
  }
  return collector.take();
}

NamedArrays Model::run(const ModelInputs& inputs, const TileOptions& options) const {
  const auto policy = [&] { return tile_policy({inputs.begin(), inputs.end()}, options); };
  const bool is_weighed = options.side != TileOptions::kWhenNeeded ||
                          std::ranges::any_of(inputs | std::views::values, is_large_image);
  std::optional<model::Mosaic> mosaic = state_->explaining([&] {
    detail::refuse_while_recording("a call on host arrays");
    return is_weighed ? policy().choose() : std::nullopt;
  });
  while (true) {
    try {
      if (mosaic) return run_tiles(*mosaic, inputs, options);
      return state_->explaining([&] { return run_whole(inputs); });
    } catch (const OutOfMemoryError& error) {
      std::optional<model::Mosaic> smaller = policy().after_running_out(mosaic);
      if (!smaller) throw OutOfMemoryError(error.what() + policy().advice());
      mosaic = std::move(smaller);
    } catch (const InputError& error) {
      if (mosaic) throw;
      if (policy().planner().takes_whole()) throw;
      if (!is_weighed) mosaic = policy().choose();
      if (!mosaic) throw InputError(error.what() + policy().advice());
    }
  }
}

}  // namespace sporkle
