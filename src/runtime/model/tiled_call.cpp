#include "runtime/model/tiled_call.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <ranges>

#include "core/elements.hpp"
#include "core/shape.hpp"
#include "runtime/model/model_stream.hpp"
#include "runtime/model/tile_policy.hpp"

namespace sporkle::detail {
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

std::map<std::string, Shape> untiled_shapes(ModelExecutable& executable,
                                            const ModelShapes& inputs) {
  const ModelExecutable::Call last = executable.segments_of(inputs).back();
  std::map<std::string, Shape> shapes;
  for (const auto& port : last->sized->ports.outputs) shapes.emplace(port.name, port.shape);
  return shapes;
}

NamedArrays run_untiled(ModelExecutable& executable, const ModelInputs& inputs) {
  return executable.run(executable.model().call({inputs.begin(), inputs.end()}));
}

std::vector<Device> devices_for(const ModelExecutable& executable, const TileOptions& options) {
  return options.stream.devices.empty() ? std::vector{executable.device()} : options.stream.devices;
}

model::TilePolicy policy_for(ModelExecutable& executable, const ModelShapes& inputs,
                             const TileOptions& options) {
  constexpr std::int64_t kShortestSide = 8;
  if (options.side < TileOptions::kAuto || (options.side > 0 && options.side < kShortestSide))
    fail("a tile's side must be {} or more pixels; got {}", kShortestSide, options.side);
  const auto shapes = [&executable](const ModelShapes& given) {
    return untiled_shapes(executable, given);
  };
  return {{executable.model(), inputs, shapes}, devices_for(executable, options), options.side};
}

// While one tile is computed, the next goes up and the one before comes down and is pasted.
void stream_tiles(const std::shared_ptr<ModelExecutable>& executable, const model::Mosaic& mosaic,
                  const ModelInputs& inputs, const TileOptions& options, TileCollector& collector) {
  const model::Network& network = executable->model().network();
  // A stream converts only to reals.
  const auto as_integers = [](const ModelPort& port, const ArrayView& values) {
    return model::converted_exactly(values, port.dtype, fmt::format("the input '{}'", port.name));
  };
  const ModelPort& image =
      *std::ranges::find(network.inputs, mosaic.images.begin()->first, &ModelPort::name);
  ModelInputs fixed;
  std::deque<Array> converted;
  for (const ModelPort& port : network.inputs) {
    if (&port == &image || !executable->model().needs(port)) continue;
    if (!inputs.contains(port.name)) fail("the input '{}' must be given", port.name);
    const ArrayView& values = inputs.at(port.name);
    fixed.emplace(port.name, is_float(port.dtype)
                                 ? values
                                 : converted.emplace_back(as_integers(port, values)).view());
  }

  // A stream on "auto" would begin on the CPU, where one tile may outlast all of a GPU's.
  StreamOptions placed = options.stream;
  placed.devices = devices_for(*executable, options);
  for (Device& device : placed.devices) device = Access::fixed(device);
  const Stream stream = open_model_stream(executable, fixed, placed);
  for (std::int64_t pushed = 0; collector.done() < mosaic.count();) {
    if (pushed < mosaic.count() && stream.has_room()) {
      const ArrayView tile = mosaic.cut(image.name, inputs.at(image.name), pushed++);
      stream.push(is_float(image.dtype) ? tile : as_integers(image, tile).view());
    } else if (const std::optional<Stream::Result> result = stream.next()) {
      for (std::size_t number = 0; const ModelPort& port : network.outputs)
        collector.paste(port.name, result->output_at(number++));
      collector.finish_tile();
    }
  }
  stream.finish_trace();
}

NamedArrays run_tiles(const std::shared_ptr<ModelExecutable>& executable,
                      const model::Mosaic& mosaic, const ModelInputs& inputs,
                      const TileOptions& options) {
  const auto tile_at = [&](std::int64_t number) {
    ModelInputs tile = inputs;
    for (const std::string& name : mosaic.images | std::views::keys)
      tile.at(name) = mosaic.cut(name, inputs.at(name), number);
    return tile;
  };
  const ModelInputs first = tile_at(0);
  const ModelShapes shapes(first.begin(), first.end());
  if (!mosaic.is_exact) {
    const Warn& warn = Access::state(Access::nearest(executable->device())).tuner.bench().warn;
    warn(
        fmt::format("the model sees further than tiles of {},{} can overlap, so they are "
                    "blended, and the result is approximate",
                    mosaic.tile().height, mosaic.tile().width));
  }
  TileCollector collector(mosaic, summary_of(mosaic, shapes), options);
  const model::OptimisedModel& model = executable->model();
  if (mosaic.images.size() == 1 && are_tensors(model.network().inputs) &&
      are_tensors(model.network().outputs) &&
      model.segment_at(0, model.question(shapes))->can_replay()) {
    stream_tiles(executable, mosaic, inputs, options, collector);
  }
  while (collector.done() < mosaic.count()) {
    for (const auto& [name, result] : run_untiled(*executable, tile_at(collector.done())))
      collector.paste(name, result);
    collector.finish_tile();
  }
  return collector.take();
}

}  // namespace

NamedArrays run_whole_or_tiled(const std::shared_ptr<ModelExecutable>& executable,
                               const ModelInputs& inputs, const TileOptions& options) {
  const auto policy = [&] {
    return policy_for(*executable, {inputs.begin(), inputs.end()}, options);
  };
  const bool is_weighed = options.side != TileOptions::kWhenNeeded ||
                          std::ranges::any_of(inputs | std::views::values, is_large_image);
  std::optional<model::Mosaic> mosaic = is_weighed ? policy().choose() : std::nullopt;
  while (true) {
    try {
      return mosaic ? run_tiles(executable, *mosaic, inputs, options)
                    : run_untiled(*executable, inputs);
    } catch (const OutOfMemoryError& error) {
      std::optional<model::Mosaic> smaller = policy().after_running_out(mosaic);
      if (!smaller) throw OutOfMemoryError(error.what() + policy().advice());
      mosaic = std::move(smaller);
    } catch (const InputError& error) {
      if (mosaic || policy().planner().takes_whole()) throw;
      if (!is_weighed) mosaic = policy().choose();
      if (!mosaic) throw InputError(error.what() + policy().advice());
    }
  }
}

std::optional<Tiling> tiling_of(ModelExecutable& executable, const ModelShapes& inputs,
                                const TileOptions& options) {
  const model::TilePolicy policy = policy_for(executable, inputs, options);
  const std::optional<model::Mosaic> mosaic = policy.choose();
  if (!mosaic) return std::nullopt;
  return summary_of(*mosaic, policy.planner().resized(mosaic->tile()));
}

std::map<std::string, Shape> output_shapes_of(ModelExecutable& executable,
                                              const ModelShapes& inputs) try {
  return untiled_shapes(executable, inputs);
} catch (const InputError&) {
  std::optional<Tiling> tiling = tiling_of(executable, inputs, {});
  if (!tiling) throw;
  return std::move(tiling->output_shapes);
}

}  // namespace sporkle::detail
