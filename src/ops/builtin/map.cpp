#include "ops/builtin/map.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "core/error.hpp"
#include "ops/builtin/chain_source.hpp"
#include "ops/builtin/host_chain.hpp"
#include "ops/builtin/vector_chain.hpp"

namespace sporkle::builtin {

struct MapKernel::Prepared {
  explicit Prepared(const MapForm& form) : words(form) {}

  WordChain words;
  std::optional<HostChain> host;
  std::optional<VectorChain> vectors;
  std::optional<VectorWalk> at_any_size;
  std::array<LazyKernel, kMaxRank> shaders;  // By rank, from one.
};

MapKernel::MapKernel(Library& library, const MapForm& form, const std::optional<Grains>& grains)
    : library_(&library) {
  const auto prepared = std::make_shared<Prepared>(form);
  if (library.is_for_host()) prepared->host.emplace(prepared->words, library.device().simd);
  if (VectorChain::suits(library.device(), form)) {
    const std::int64_t lanes = prepared->vectors.emplace(library.device(), form).most_lanes();
    if (grains)
      prepared->at_any_size = VectorWalk::of(grains->extent, grains->rank, grains->paths, lanes);
  }
  prepared_ = prepared;
}

plan::Step MapKernel::bind(Frame& frame, std::span<const std::int64_t> shape,
                           std::span<const MapInput> inputs, const Strided& output) const {
  const WordChain& words = prepared_->words;
  ensure(inputs.size() == words.inputs.size(), "a map is given the inputs of its form");
  Walk walk(shape, inputs, output);
  if (prepared_->host || frame.sizes() == plan::Sizes::constants) walk.join_axes();

  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const auto* const array = std::get_if<Strided>(&inputs[index]);
    ensure((array != nullptr) == (words.inputs[index].kind == MapForm::Input::Kind::array),
           "a map is given arrays where its form has them");
    if (array != nullptr) words.inputs[index].storage.require_countable(array->size);
  }
  words.output.require_countable(output.size);

  if (const std::optional<HostChain>& host = prepared_->host)
    return host_step({prepared_, &*host}, walk, inputs, library_->device().machine);
  if (const std::optional<VectorChain>& vectors = prepared_->vectors) {
    const std::optional<VectorWalk> how =
        frame.sizes() == plan::Sizes::constants
            ? VectorWalk::of(walk.shape[0], walk.rank, walk.paths(), vectors->most_lanes())
            : prepared_->at_any_size;
    if (how) return vectors->bind(frame, *how, walk, inputs);
  }
  const Kernel& kernel = prepared_->shaders.at(walk.rank - 1).get(*library_, [&] {
    return chain_definition(words, walk.rank);
  });
  list_chain_scalars(words, walk, inputs, frame.scalars_);
  std::array<Operand, Walk::kMostPaths> arrays{};
  std::ranges::transform(walk.paths(), arrays.begin(), &Walk::Path::buffer);
  return kernel.bind(frame, frame.scalars_, arrays);
}

}  // namespace sporkle::builtin
