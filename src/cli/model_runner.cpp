#include "cli/model_runner.hpp"

#include <fmt/format.h>

#include "cli/progress.hpp"
#include "os/signals.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {

void ModelRunner::run() {
  if (inputs_.feed) {
    run_folder(*inputs_.feed);
    return;
  }
  const ModelInputs arrays = inputs_.with(nullptr);
  if (options_.stream.trace.empty() || arrays.empty() ||
      model_.tiling({arrays.begin(), arrays.end()}, options_)) {
    run_alone(arrays, 0);
  } else {
    run_traced(arrays);
  }
}

// Inputs that the model refuses run alone too, which gives the fuller error.
bool ModelRunner::can_stream(const ModelInputs& arrays) const {
  if (options_.side != TileOptions::kWhenNeeded) return false;
  const ModelShapes shapes(arrays.begin(), arrays.end());
  bool is_plain = false;
  attempt([&] { is_plain = model_.can_stream(shapes) && !model_.tiling(shapes, options_); });
  return is_plain;
}

// Its batches are those of the input `name`.
Stream ModelRunner::open_stream(const std::string& name) const {
  ModelInputs fixed = inputs_.with(nullptr);
  fixed.erase(name);
  return model_.stream(fixed, options_.stream);
}

void ModelRunner::take(const Stream::Result& result, std::size_t image) {
  std::vector<ArrayView> outputs;
  while (outputs.size() < result.output_count())
    outputs.push_back(result.output_at(outputs.size()));
  take_(outputs, image, std::nullopt);
  ++finished_;
}

void ModelRunner::run_alone(const ModelInputs& arrays, std::size_t image) {
  std::optional<Tiling> tiling;
  std::optional<ProgressBar> bar;
  TileOptions options = options_;
  if (inputs_.feed) options.stream.trace.clear();
  options.progress = [&](const Tiling& tiles, std::int64_t done) {
    const std::int64_t count = tiles.counts.height * tiles.counts.width;
    if (inputs_.feed && os::CatchInterrupt::was_caught() && done < count)
      throw Interrupted(fmt::format("interrupted after {} images", finished_));
    if (done == 0 || !bar) {
      tiling = tiles;
      bar.emplace(fmt::format("{} tiles of {},{}", count, tiles.tile.height, tiles.tile.width));
    }
    bar->show(static_cast<double>(done) / static_cast<double>(count));
  };
  std::map<std::string, Array> outputs;
  try {
    outputs = model_.run(arrays, options);
  } catch (const InputError& error) {
    throw InputError(error.what() + inputs_.advice(arrays));
  }
  bar.reset();
  std::vector<ArrayView> in_order;
  for (const ModelPort& port : model_.outputs()) {
    const auto found = outputs.find(port.name);
    if (found == outputs.end()) {
      throw InputError(
          fmt::format("the output '{}' is a sequence or is absent, so no file holds it; choose "
                      "others with --outputs",
                      port.name));
    }
    in_order.push_back(found->second);
  }
  take_(in_order, image, tiling);
  ++finished_;
}

void ModelRunner::run_traced(const ModelInputs& arrays) {
  const std::string& name = model_.inputs().front().name;
  try {
    const Stream stream = open_stream(name);
    const os::CatchInterrupt interrupt("finishing the run");
    stream.push(arrays.at(name));
    stream.run([] { return false; }, [&](const Stream::Result& result) { take(result, 0); });
    stream.finish_trace();
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{} (--trace runs the model as a stream of '{}')", error.what(), name));
  }
}

// The stream drains before an image that must run alone, so that results keep their order.
void ModelRunner::run_folder(ImageFeed& feed) {
  const Stream stream = open_stream(inputs_.fed);
  const os::CatchInterrupt interrupt("finishing the images under way");
  const auto goes_on = [&] { return !feed.is_at_end() && !os::CatchInterrupt::was_caught(); };
  const auto produce = [&] {
    if (!goes_on()) return false;
    const Array* const image = feed.try_next();
    if (image != nullptr && !can_stream(inputs_.with(image))) return false;
    if (image != nullptr) feed.advance(stream);
    return true;
  };
  while (goes_on()) {
    stream.run(produce, [&](const Stream::Result& result) { take(result, feed.image_in(result)); });
    if (goes_on())
      feed.use_next(
          [&](const Array& image, std::size_t number) { run_alone(inputs_.with(&image), number); });
  }
  stream.finish_trace();
  if (!feed.is_at_end()) throw Interrupted(fmt::format("interrupted after {} images", finished_));
}

}  // namespace sporkle::cli
