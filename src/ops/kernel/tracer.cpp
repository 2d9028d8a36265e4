#include "ops/kernel/tracer.hpp"

#include <algorithm>
#include <utility>

#include "compiler/ir/arithmetic.hpp"
#include "ops/kernel/dispatch.hpp"

namespace sporkle::kernel {

namespace frame = ir::frame;

namespace {

// Turns a block's counts of owners into where they begin. Returns how many the frame must hold.
std::size_t place_owners(const ir::Launch& launch, const compiler::Owners& kept,
                         std::span<std::uint32_t> block) {
  std::size_t owners = 0;
  for (const ir::Array* const array : launch.claimed) {
    if (!kept.in_frame.contains(array)) continue;
    for (std::uint32_t& word : block.subspan(launch.owners_word(*array), 2))
      owners += std::exchange(word, static_cast<std::uint32_t>(owners));
  }
  return owners;
}

}  // namespace

std::vector<const ir::Array*> operands_of(const ir::Program& program) {
  constexpr std::size_t kMostArrays = 32;
  std::vector<const ir::Array*> operands;
  for (const ir::Argument& argument : program.arguments) {
    if (argument.array != nullptr) operands.push_back(argument.array);
  }
  for (const ir::Launch& launch : program.launches) {
    for (const ir::Array* const array : launch.buffers) {
      if (operands.size() <= kMostArrays && std::ranges::count(operands, array) == 0)
        operands.push_back(array);
    }
  }
  if (operands.size() > kMostArrays)
    compiler::refuse(program.at,
                     "a kernel may have at most {} arrays, its own and temporary ones included",
                     kMostArrays);
  return operands;
}

plan::Recipe Segment::recipe(const ir::Program& program, const Code& code,
                             const hal::Capabilities& device,
                             std::span<const Clearing> clearings) const {
  constexpr std::size_t kWord = sizeof(std::uint32_t);
  std::vector<compiler::Owners> kept;
  kept.reserve(program.launches.size());
  for (const ir::Launch& launch : program.launches)
    kept.push_back(compiler::owners_of(launch, code.variant()));
  std::vector<std::uint32_t> words = frame;
  std::size_t reductions = 0;
  std::size_t owners = 0;
  std::size_t carries = 0;
  for (const Dispatch& dispatch : dispatches) {
    carries = std::max(carries, dispatch.carries);
    reductions = std::max(reductions, program.launches[dispatch.launch].reductions.size());
    owners = std::max(owners, place_owners(program.launches[dispatch.launch], kept[dispatch.launch],
                                           std::span(words).subspan(dispatch.block)));
  }
  const std::size_t partials = frame.size() + ((clearings.size() + 2) * Clearing::kBlockWords);
  const std::size_t first_owner = partials + (reductions * frame::kMostPartials * 2);
  const std::size_t first_carry = first_owner + owners;

  plan::Recipe recipe{.packed_bytes = (first_carry + carries) * kWord,
                      .packed_words = std::move(words)};
  recipe.packed_words[frame::kPartials] = static_cast<std::uint32_t>(partials);
  recipe.packed_words[frame::kOwners] = static_cast<std::uint32_t>(first_owner);
  recipe.packed_words[frame::kCarries] = static_cast<std::uint32_t>(first_carry);
  for (const Clearing& clearing : clearings)
    recipe.run.push_back(clearing.step(device, recipe.packed_words));
  const plan::Step clear_owners =
      Clearing{plan::kPacked, owners * kWord, first_owner}.step(device, recipe.packed_words);
  const plan::Step clear_carries =
      Clearing{plan::kPacked, carries * kWord, first_carry}.step(device, recipe.packed_words);

  const std::vector<const ir::Array*> operands = operands_of(program);
  for (const auto& [number, block, groups, seconds, own_carries] : dispatches) {
    const ir::Launch& launch = program.launches[number];
    if (owners > 0 && !launch.claimed.empty() && frame[block + launch.block_words] == 1)
      recipe.run.push_back(clear_owners);
    if (own_carries > 0) recipe.run.push_back(clear_carries);
    std::vector<plan::Slot> bindings{plan::kPacked};
    for (const ir::Array* const array : launch.buffers)
      bindings.push_back(std::ranges::find(operands, array) - operands.begin());
    recipe.run.push_back({code.source(number, block), std::move(bindings), groups, seconds, block});
  }
  return recipe;
}

double Segment::predicted_seconds() const {
  double seconds = 0;
  for (const Dispatch& dispatch : dispatches) seconds += dispatch.predicted_seconds;
  return seconds;
}

bool may_fault(const ir::Program& program, const compiler::Variant& variant) {
  return variant.is_checked || !variant.guards.empty() ||
         std::ranges::any_of(program.launches, [&](const ir::Launch& launch) {
           return watches_loops(launch, variant);
         });
}

void require_no_fault(const ir::Program& program, std::span<const std::uint32_t> state) {
  const auto number = [&](int word) { return static_cast<std::int32_t>(state[word]); };
  if (const std::uint32_t check = state[frame::kFaultCheck]; check != 0)
    ir::refuse_for(program.checks.at(check - 1), number(frame::kFaultOffset),
                   number(frame::kFaultExtent), number(frame::kFaultLowerBound));
  if (state[frame::kLoopsWereCut] != 0)
    compiler::refuse(program.at,
                     "this software driver ends a thread's loops after 65,535 iterations, and this "
                     "call needs more; use another device");
}

Tracer::Tracer(const ir::Program& program, const ir::Scalars& scalars,
               const hal::Capabilities& device, int threads, Flush flush, Proofs* proofs)
    : program_(program),
      scalars_(scalars),
      device_(device),
      threads_(threads),
      flush_(std::move(flush)),
      proofs_(proofs),
      segment_{std::vector<std::uint32_t>(program.state_words)} {
  segment_.frame[frame::kFour] = 4;
}

std::int64_t Tracer::elements_of(const ir::Array& buffer) const {
  if (buffer.storage == ir::Array::Storage::scratch) {
    const auto found = scratch_.find(&buffer);
    return found != scratch_.end() ? found->second : 0;
  }
  std::int64_t elements = 1;
  for (const ir::Expr& extent : buffer.extents)
    elements = std::min(elements * scalars_.evaluate(extent).integer, ir::kMostElements);
  return elements;
}

// The owners are cleared before a launch whose first token is 1.
void Tracer::size_owners(const ir::Launch& launch, std::int64_t iterations) {
  if (launch.claimed.empty()) return;
  const std::int64_t tokens =
      1 + (program_.thread != nullptr ? iterations * threads_of(program_) : iterations);
  if (tokens_ + tokens >= frame::kMostTokens) tokens_ = 0;
  segment_.frame.push_back(iterations > 0 ? static_cast<std::uint32_t>(tokens_ + 1) : 0);
  if (iterations > 0) tokens_ += tokens;
  for (const ir::Array* const array : launch.claimed) {
    const std::int64_t across = array->is_buffer() ? elements_of(*array) : 0;
    const std::int64_t within = array->is_buffer() ? across * static_cast<int>(launch.has_barriers)
                                                   : array->size() * iterations;
    for (const std::int64_t count : {across, within})
      segment_.frame.push_back(
          static_cast<std::uint32_t>(std::min<std::int64_t>(count, UINT32_MAX)));
  }
}

// Returns how many there are.
std::size_t Tracer::place_carries(const ir::Launch& launch, std::int64_t iterations) {
  std::size_t carries = 0;
  for (const ir::Array* const array : launch.carried) {
    segment_.frame.push_back(static_cast<std::uint32_t>(carries));
    carries += static_cast<std::size_t>(elements_of(*array));
  }
  return iterations > 0 ? carries : 0;
}

void Tracer::launch(const ir::Launch& launch, std::int64_t iterations) {
  constexpr std::size_t kMostDispatches = 65536;
  if (segment_.dispatches.size() >= kMostDispatches) flush("has over 65,536 launches", launch.at);
  const Dispatch dispatch = dispatch_of(program_, launch, device_, threads_, iterations,
                                        scalars_.evaluate(launch.operations).real);
  if (proofs_ != nullptr) {
    const ir::Proof& proof = proofs_->of(program_, launch, scalars_);
    if (device_.is_software() && launch.has_loops) {
      // Its driver may cut the loops short, so nothing is certain to be assigned.
      audit_.add({proof.is_abandoned, proof.unproven, proof.exposed});
    } else {
      audit_.add(proof);
    }
  }

  std::vector<std::uint32_t>& words = segment_.frame;
  const auto add = [&](std::int64_t count, std::int64_t parts, double seconds) {
    const auto block = static_cast<std::uint32_t>(words.size());
    begin_block(words, count, dispatch.span, parts);
    for (const auto& [variable, word] : launch.inputs)
      add_input(words, scalars_.get(*variable, launch.at), variable->type);
    size_owners(launch, count);
    segment_.dispatches.push_back({static_cast<std::size_t>(&launch - program_.launches.data()),
                                   block, parts > 0 ? 1 : dispatch.groups, seconds,
                                   place_carries(launch, count)});
  };
  add(iterations, 0, dispatch.predicted_seconds);
  if (!launch.reductions.empty()) add(0, dispatch.groups, device_.machine.launch_seconds);
}

void Tracer::flush(std::string_view reason, compiler::Location at) {
  if (segment_.dispatches.empty()) return;
  segment_ = {flush_(reason, at)};
  tokens_ = 0;
  has_flushed_ = true;
}

ir::Number Tracer::fetch(const ir::Variable& resident, compiler::Location at) {
  flush("decides here by a value from the device", at);
  const auto word = static_cast<std::size_t>(program_.resident_words.at(&resident));
  return ir::from_bits(segment_.frame[word] | (std::uint64_t{segment_.frame[word + 1]} << 32),
                       resident.type);
}

void Tracer::reserve(const ir::Array& scratch, std::int64_t elements) {
  audit_.forget(scratch);
  if (elements <= elements_of(scratch)) return;
  if (has_flushed_) flush("needs a larger array", program_.at);  // The smaller may still be in use.
  scratch_[&scratch] = elements;
}

}  // namespace sporkle::kernel
