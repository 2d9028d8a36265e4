#include "backends/vulkan/buffer_merging.hpp"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "backends/vulkan/program.hpp"
#include "backends/vulkan/spirv.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "device/shader_text.hpp"

namespace sporkle::vulkan {
namespace {

using ShaderWords = std::span<const std::string_view>;

// What the prelude's BUFFER expands to.
struct Declaration {
  std::string_view binding;  // The number, in the text.
  std::string_view name;
  std::size_t slot;
  bool is_read_only;
};

std::vector<Declaration> declarations_in(ShaderWords words) {
  std::vector<Declaration> declarations;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word != "binding" || word[1] != "=") continue;
    const auto end = std::find(word, words.end(), "}");
    declarations.push_back({.binding = word[2],
                            .name = end[1],
                            .slot = engaged(parse_number<std::size_t>(word[2])),
                            .is_read_only = std::find(word, end, "readonly") != end});
  }
  return declarations;
}

// Those that are written keep a descriptor first, since they would be copied twice.
Merging merging_of(std::vector<Declaration> declarations, std::size_t descriptors) {
  std::ranges::sort(declarations, {}, [](const Declaration& each) {
    return std::pair(each.is_read_only, each.slot);
  });
  Merging merging;
  for (const Declaration& each : declarations) {
    if (std::ranges::count(merging.bound, each.slot) == 0) merging.bound.push_back(each.slot);
  }
  if (merging.bound.size() > descriptors) {
    merging.merged.assign(merging.bound.begin() + static_cast<std::ptrdiff_t>(descriptors) - 1,
                          merging.bound.end());
    merging.bound.resize(descriptors - 1);
  }
  return merging;
}

// The index of the bracket that closes the one at `opening`.
std::size_t closing_bracket(ShaderWords words, std::size_t opening) {
  std::size_t at = opening;
  for (int depth = 1; depth > 0;) {
    ++at;
    depth += static_cast<int>(words[at] == "[") - static_cast<int>(words[at] == "]");
  }
  return at;
}

// The first merged slot begins its buffer. The others' offsets are in the addresses that follow the
// descriptors' own, since a launch passes an absent buffer's offset as its address.
std::size_t offset_slot(const Merging& merging, std::size_t index) {
  return merging.bound.size() + index;
}

std::size_t merged_bytes(const hal::Launch& launch) {
  std::size_t bytes = 0;
  for (const std::size_t slot : static_cast<const MergedProgram*>(launch.program)->merging.merged)
    bytes += launch.buffers[slot] != nullptr ? launch.bytes_of(slot) : 0;
  return bytes;
}

const hal::Launch* as_merged(const hal::Command& command) {
  const auto* const launch = std::get_if<hal::Launch>(&command);
  return launch != nullptr && !launch->program->is_whole ? launch : nullptr;
}

bool is_written_alone(const hal::Launch& launch, std::size_t slot) {
  const auto end_of = [&](std::size_t each) {
    return launch.offsets[each] + launch.bytes_of(each);
  };
  for (std::size_t other = 0; other < launch.buffers.size(); ++other) {
    if (other != slot && launch.buffers[other] == launch.buffers[slot] &&
        !launch.program->read_only[other] && launch.offsets[other] < end_of(slot) &&
        launch.offsets[slot] < end_of(other))
      return false;
  }
  return true;
}

void add_merged(const hal::Launch& launch, const hal::Buffer* room,
                std::vector<hal::Command>& commands) {
  const auto& program = *static_cast<const MergedProgram*>(launch.program);
  const Merging& merging = program.merging;
  hal::Launch inner{.program = program.inner.get(),
                    .first_group = launch.first_group,
                    .groups = launch.groups,
                    .argument = launch.argument,
                    .planes = {program.parts, 1},
                    .parameters = launch.parameters};
  for (std::size_t descriptor = 0; const std::size_t slot : merging.bound) {
    inner.buffers.at(descriptor) = launch.buffers[slot];
    inner.offsets.at(descriptor) = launch.offsets[slot];
    inner.extents.at(descriptor++) = launch.extents[slot];
  }
  std::vector<hal::Copy> copies_back;
  for (std::size_t index = 0, offset = 0; index < merging.merged.size(); ++index) {
    const std::size_t slot = merging.merged[index];
    const hal::Buffer* const buffer = launch.buffers[slot];
    inner.buffers.at(merging.bound.size()) = room;
    inner.offsets.at(offset_slot(merging, index)) = offset;
    if (buffer == nullptr) continue;
    const std::size_t bytes = launch.bytes_of(slot);
    commands.emplace_back(hal::Copy{buffer, launch.offsets[slot], room, offset, bytes});
    if (!program.read_only[slot]) {
      ensure(is_written_alone(launch, slot), "copying a merged buffer back undoes no other write");
      copies_back.push_back({room, offset, buffer, launch.offsets[slot], bytes});
    }
    offset += bytes;
  }
  commands.emplace_back(inner);
  commands.insert(commands.end(), copies_back.begin(), copies_back.end());
}

}  // namespace

bool merges_buffers(const Physical& physical) {
  return !physical.buffer_addresses && physical.descriptors < hal::baseline::kBuffers;
}

MergedSource merge_buffers(const Physical& physical, const hal::GlslSource& source) {
  const std::string text = preprocess(text_for(physical, source), source);
  const std::vector<std::string_view> words = hal::words_of(text);
  const std::vector<Declaration> declarations = declarations_in(words);
  const Merging merging = merging_of(declarations, physical.descriptors);

  hal::Slots read_only = hal::Slots().set();
  std::vector<hal::Replacement> edits;
  const auto replace = [&](std::string_view word, std::string with) {
    edits.push_back({word, std::move(with)});
  };
  for (const auto& [binding, name, slot, is_read_only] : declarations) {
    const auto descriptor =
        static_cast<std::size_t>(std::ranges::find(merging.bound, slot) - merging.bound.begin());
    replace(binding, std::to_string(descriptor));
    if (!is_read_only) read_only.reset(descriptor);
    const auto index =
        static_cast<std::size_t>(std::ranges::find(merging.merged, slot) - merging.merged.begin());
    if (index == merging.merged.size()) continue;
    for (std::size_t at = 3; at < words.size(); ++at) {
      if (words[at - 3] != name || words[at - 2] != "." || words[at - 1] != "at") continue;
      ensure(words[at] == "[", "a merged buffer is only ever indexed");
      replace(words[at], fmt::format("[addresses[{}].x / {}_element_bytes + uint(",
                                     offset_slot(merging, index), name));
      replace(words[closing_bracket(words, at)], ")]");
    }
  }

  hal::GlslSource whole =
      hal::GlslSource::own(std::string(source.shader->name), hal::replaced(text, std::move(edits)));
  whole.is_whole = true;
  whole.uses_subgroups = source.uses_subgroups;
  return {std::move(whole), merging, read_only};
}

MergedProgram::MergedProgram(std::unique_ptr<hal::Program> compiled, const MergedSource& source)
    : inner(std::move(compiled)), merging(source.merging) {
  compiled_from_source = inner->compiled_from_source;
  statistics = inner->statistics;
  inner->read_only = source.read_only;
}

BufferMerger::Commands BufferMerger::expand(std::span<const hal::Command> commands) {
  std::size_t bytes = 0;
  for (const hal::Command& command : commands) {
    if (const hal::Launch* const launch = as_merged(command))
      bytes = std::max({bytes, merged_bytes(*launch), hal::kBufferGrain});
  }
  if (bytes > physical_.max_descriptor_bytes) {
    fail<OutOfMemoryError>(
        "this device binds only {} buffers, so a kernel's others must fit in one of {}; they need "
        "{}",
        physical_.descriptors, format_bytes(physical_.max_descriptor_bytes), format_bytes(bytes));
  }
  Commands expanded{.list = {}, .room = bytes > 0 ? room_for(bytes) : nullptr};
  for (const hal::Command& command : commands) {
    if (const hal::Launch* const launch = as_merged(command)) {
      add_merged(*launch, expanded.room.get(), expanded.list);
    } else {
      expanded.list.push_back(command);
    }
  }
  return expanded;
}

// Sizes double, so that the smaller ones which earlier recordings keep take no more in all.
std::shared_ptr<const hal::Buffer> BufferMerger::room_for(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const hal::Buffer> room = room_.lock();
  if (!room || room->size() < bytes) {
    room_ = room = allocator_.allocate(
        std::min(std::bit_ceil(bytes), physical_.max_descriptor_bytes), hal::Memory::device);
  }
  return room;
}

}  // namespace sporkle::vulkan
