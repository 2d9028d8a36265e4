#include "ops/builtin/vector_chain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/math.hpp"
#include "ops/gemm/gpu/arguments.hpp"
#include "shaders/vector_chain.hpp"

namespace sporkle::builtin {
namespace {

bool is_plain_copy(const MapForm& form) {
  return form.chain.links.empty() && form.inputs.front().dtype == form.output;
}

bool is_array(const MapForm::Input& input) {
  return input.kind == MapForm::Input::Kind::array;
}

// The same chain on reals. Empty unless its codes only come from `to_code` and go to reals, so that
// no integer arithmetic is done on them.
std::optional<Chain> with_codes_as_reals(const MapForm& form) {
  Chain chain = form.chain;
  const auto has_codes = [&](const Chain::Term& term) {
    if (!term.is_link) return is_code(form.inputs[term.index].dtype);
    const Chain::Link& link = form.chain.links[term.index];
    return link.function == "cast" && is_code(link.dtype);
  };
  for (Chain::Link& link : chain.links) {
    const Chain::Term& first = link.terms.front();
    const bool is_cast = link.function == "cast";
    if (is_cast && is_code(link.dtype) && first.is_link &&
        chain.links[first.index].function == "to_code") {
      link.dtype = DType::float32;
    } else if (!is_cast && link.function != "from_code" &&
               std::ranges::any_of(link.terms, has_codes)) {
      return std::nullopt;
    }
  }
  const bool ends_in_codes = !chain.links.empty() && has_codes({true, chain.links.size() - 1});
  if (is_code(form.output) != ends_in_codes || !ChainFunction::is_real(chain)) return std::nullopt;
  return chain;
}

/// How vectors.glsl and vector_chain.comp name the ways to read an array.
struct Reading {
  std::string_view type;
  std::string_view vector;
  std::string_view element;

  static Reading of(DType dtype) {
    if (dtype == DType::int8) return {"CodeVector", "LOAD_INT8", "ONE_INT8"};
    if (dtype == DType::uint8) return {"CodeVector", "LOAD_UINT8", "ONE_UINT8"};
    if (size_of(dtype) == 2) return {"HalfVector", "LOAD_HALVES", "ONE_HALF"};
    return {"uvec4", "LOAD_FLOATS", "ONE_FLOAT"};
  }
};

/// An axis as the threads take it: so many steps, each over so many indices of one of the walk's.
struct ThreadAxis {
  std::size_t source;
  std::int64_t extent;
  std::int64_t step;
};

std::vector<ThreadAxis> thread_axes(const VectorWalk& vectors, const Walk& walk) {
  const std::size_t other = vectors.transposed;
  std::vector<ThreadAxis> axes;
  if (other != 0) axes = {{0, vectors.run, vectors.lanes}, {other, walk.shape[other], 1}};
  const std::int64_t step = vectors.lanes * vectors.run;
  axes.push_back({0, walk.shape[0] / step, step});
  for (std::size_t axis = 1; axis < walk.rank; ++axis) {
    if (axis != other) axes.push_back({axis, walk.shape[axis], 1});
  }
  return axes;
}

// As vector_chain.comp reads them. The extra ones are each input's number or step between lanes, if
// it has one.
std::vector<std::uint32_t> walk_words(const VectorWalk& vectors, const Walk& walk,
                                      std::span<const ThreadAxis> axes,
                                      std::span<const MapInput> inputs) {
  std::vector<std::uint32_t> words{1};
  const auto add = [&](std::int64_t number) {
    words.push_back(static_cast<std::uint32_t>(number));
  };
  for (const ThreadAxis& axis : axes) {
    words.front() *= static_cast<std::uint32_t>(axis.extent);
    if (&axis == &axes.back()) break;
    add(axis.extent);
    add(UINT32_MAX / axis.extent);
  }
  for (const Walk::Path& path : walk.paths()) {
    add(path.first);
    for (const ThreadAxis& axis : axes) add(path.strides[axis.source] * axis.step);
  }
  for (std::size_t path = 0; const MapInput& input : inputs) {
    if (const float* const number = std::get_if<float>(&input)) {
      add(std::bit_cast<std::uint32_t>(*number));
    } else if (vectors.accesses.at(path++) == VectorWalk::Access::strided) {
      add(walk.all_paths.at(path - 1).strides[0]);
    }
  }
  return words;
}

}  // namespace

std::optional<VectorWalk> VectorWalk::of(std::int64_t extent, std::size_t rank,
                                         std::span<const Walk::Path> paths,
                                         std::int64_t most_lanes) {
  const auto grain_of = [&](const Walk::Path& path) {
    std::int64_t grain = path.strides[0] == 1 ? std::gcd(path.first, kLargestGrain) : 1;
    for (std::size_t axis = 1; axis < rank; ++axis) grain = std::gcd(grain, path.strides[axis]);
    return grain;
  };
  VectorWalk walk{.lanes = std::gcd(std::gcd(extent, most_lanes), grain_of(paths.back())),
                  .rank = rank};
  for (const Walk::Path& path : paths) {
    if (grain_of(path) == 4) walk.lanes = std::min<std::int64_t>(walk.lanes, 4);
  }
  if (walk.lanes < 4) return std::nullopt;
  for (std::size_t index = 0; const Walk::Path& path : paths) {
    Access& access = walk.accesses.at(index++);
    if (grain_of(path) >= walk.lanes) continue;
    access = path.strides[0] == 0 ? Access::repeated : Access::strided;
    for (std::size_t axis = 1; access == Access::strided && axis < rank; ++axis) {
      if (path.strides[0] != 1 && path.strides[axis] == 1) walk.transposed = axis;
    }
  }
  if (walk.transposed != 0) walk.run = std::gcd(extent / walk.lanes, 4);
  return walk;
}

VectorChain::VectorChain(const hal::Capabilities& device, MapForm form)
    : device_(device),
      form_(std::move(form)),
      per_thread_(ChainFunction::count_costly(form_.chain) > 0 ? 1 : 2) {
  if (form_.chain.links.empty()) return;
  std::vector<ChainFunction::Input> arguments;
  while (arguments.size() < form_.inputs.size()) arguments.emplace_back(arguments.size());
  function_.emplace(engaged(with_codes_as_reals(form_)), std::move(arguments), form_.inputs.size(),
                    is_code(form_.output) ? DType::float32 : form_.output);
}

bool VectorChain::suits(const hal::Capabilities& device, const MapForm& form) {
  const auto is_real = [](DType dtype) {
    return dtype == DType::float32 || dtype == DType::float16;
  };
  if (device.code != hal::Code::glsl || std::ranges::none_of(form.inputs, is_array)) return false;
  if (is_plain_copy(form)) return size_of(form.output) == 2 || size_of(form.output) == 4;
  const auto is_readable = [&](const MapForm::Input& input) {
    return is_real(input.dtype) || (is_array(input) && is_code(input.dtype));
  };
  return (is_real(form.output) || is_code(form.output)) &&
         std::ranges::all_of(form.inputs, is_readable) && with_codes_as_reals(form);
}

std::int64_t VectorChain::most_lanes() const {
  const auto is_short = [](DType dtype) { return size_of(dtype) <= 2; };
  return is_short(form_.output) ||
                 std::ranges::any_of(form_.inputs, is_short, &MapForm::Input::dtype)
             ? 8
             : 4;
}

std::string VectorChain::text_for(const VectorWalk& vectors) const {
  std::string buffers;
  std::string loads;
  std::vector<std::string> lanes;  // The bits of each input's element.
  std::size_t path = 0;
  std::size_t extras = 0;
  for (const MapForm::Input& input : form_.inputs) {
    if (!is_array(input)) {
      lanes.push_back(fmt::format("EXTRA({})", extras++));
      continue;
    }
    const Reading reading = Reading::of(input.dtype);
    const VectorWalk::Access access = vectors.accesses.at(path);
    std::string_view type = "uint";
    if (access == VectorWalk::Access::vector) {
      type = reading.type;
      loads +=
          fmt::format("  Vector x{0} = {1}(input{0}, walked.places[{0}]);\n", path, reading.vector);
      lanes.push_back(fmt::format("LANE(x{}, lane)", path));
    } else if (access == VectorWalk::Access::repeated) {
      loads +=
          fmt::format("  uint x{0} = {1}(input{0}, walked.places[{0}]);\n", path, reading.element);
      lanes.push_back(fmt::format("x{}", path));
    } else {
      loads += fmt::format(
          "  Vector x{0} = ZEROS;\n  UNROLL for (uint lane = 0u; lane < LANES; ++lane)\n"
          "    LANE(x{0}, lane) = {1}(input{0}, walked.places[{0}] + lane * EXTRA({2}));\n",
          path, reading.element, extras++);
      lanes.push_back(fmt::format("LANE(x{}, lane)", path));
    }
    buffers += fmt::format("READS({}, {}, input{});\n", path + 1, type, path);
    ++path;
  }
  const std::string result = function_
                                 ? fmt::format("floatBitsToUint(chained(uintBitsToFloat({})))",
                                               fmt::join(lanes, "), uintBitsToFloat("))
                                 : lanes.front();
  return fmt::format(R"({}{}
{}WRITES({}, OutputVector, outputs);

void store(uint place, Vector result) {{
  STORE_VECTOR(outputs, place, result);
}}

Vector computed(Walked walked) {{
{}  Vector result = ZEROS;
  UNROLL for (uint lane = 0u; lane < LANES; ++lane) LANE(result, lane) = {};
  return result;
}}
)",
                     shaders::vector_chain.text,
                     function_ ? function_->glsl(device_.is_software()) : "", buffers, path + 1,
                     loads, result);
}

plan::Step VectorChain::bind(Frame& frame, const VectorWalk& vectors, const Walk& walk,
                             std::span<const MapInput> inputs) const {
  const std::vector<ThreadAxis> axes = thread_axes(vectors, walk);
  const std::vector<std::uint32_t> words = walk_words(vectors, walk, axes, inputs);
  const bool is_in_frame = words.size() > hal::Parameters().size();
  const auto source = [&] {
    const std::scoped_lock lock(mutex_);
    hal::GlslSource& known = shaders_[vectors];
    if (known.shader != nullptr) return known;
    known = hal::GlslSource::own("vector_chain", text_for(vectors));
    known.constants = {{"SIZE_FREE", 1},
                       {"THREADS", linalg::kElementThreads},
                       {"LANES", vectors.lanes},
                       {"HALF", linalg::flag(size_of(form_.output) == 2)},
                       {"GIVES_CODES", linalg::flag(is_code(form_.output))},
                       {"COPIES", linalg::flag(is_plain_copy(form_))},
                       {"RANK", std::ssize(axes)},
                       {"PATHS", std::ssize(walk.paths())},
                       {"PER_THREAD", per_thread_},
                       {"IN_FRAME", linalg::flag(is_in_frame)}};
    return known;
  };
  plan::Step step = plan::make_step(
      source(), {},
      linalg::streaming(ceil_div<std::int64_t>(words.front(), per_thread_),
                        per_thread_ * std::ssize(walk.paths()),
                        static_cast<std::size_t>(vectors.lanes) * size_of(form_.output)),
      device_);
  if (is_in_frame) {
    step.argument = frame.add_quads(words);
  } else {
    std::ranges::copy(words, step.parameters.begin());
  }
  add_binding(step, {is_in_frame ? plan::kPacked : plan::kAbsent});
  for (const Walk::Path& path : walk.paths()) add_binding(step, path.buffer);
  return step;
}

}  // namespace sporkle::builtin
