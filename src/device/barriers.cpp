#include "device/barriers.hpp"

#include <algorithm>

namespace sporkle::hal {
namespace {

// It bounds the host's work for each command.
constexpr std::size_t kMostCommandsPassed = 32;

struct Touch {
  const Buffer* buffer;
  std::size_t begin;
  std::size_t end;
  bool writes;
};

void add_touches(const Command& command, std::vector<Touch>& touches) {
  const auto add = [&](const Buffer* buffer, std::size_t offset, std::size_t bytes, bool writes) {
    touches.push_back({buffer, offset, offset + bytes, writes});
  };
  if (const auto* const copy = std::get_if<Copy>(&command)) {
    add(copy->source, copy->source_offset, copy->bytes, false);
    add(copy->destination, copy->destination_offset, copy->bytes, true);
    return;
  }
  const auto& launch = std::get<Launch>(command);
  for (std::size_t slot = 0; slot < launch.buffers.size(); ++slot) {
    if (launch.buffers[slot] != nullptr)
      add(launch.buffers[slot], launch.offsets[slot], launch.bytes_of(slot),
          !launch.program->read_only[slot]);
  }
}

bool conflict(std::span<const Touch> some, std::span<const Touch> others) {
  return std::ranges::any_of(some, [&](const Touch& a) {
    return std::ranges::any_of(others, [&](const Touch& b) {
      return a.buffer == b.buffer && (a.writes || b.writes) && a.begin < b.end && b.begin < a.end;
    });
  });
}

}  // namespace

std::vector<Issued> place_barriers(std::span<const Command> commands) {
  std::vector<Touch> touches;
  std::vector<std::size_t> starts{0};
  const auto touches_of = [&](std::size_t index) {
    return std::span(touches).subspan(starts[index], starts[index + 1] - starts[index]);
  };
  std::vector<std::size_t> levels(commands.size());  // By command.
  std::vector<std::size_t> ends{0};                  // How many levels the first so many fill.
  for (std::size_t index = 0; index < commands.size(); ++index) {
    add_touches(commands[index], touches);
    starts.push_back(touches.size());
    const std::size_t nearest = index - std::min(index, kMostCommandsPassed);
    std::size_t& level = levels[index] = ends[nearest];
    for (std::size_t earlier = index; earlier > nearest && level < ends[earlier]; --earlier) {
      if (level <= levels[earlier - 1] && conflict(touches_of(index), touches_of(earlier - 1)))
        level = levels[earlier - 1] + 1;
    }
    ends.push_back(std::max(ends.back(), level + 1));
  }

  std::vector<Issued> order(commands.size());
  for (std::size_t index = 0; index < order.size(); ++index) order[index].command = index;
  const auto level_of = [&](const Issued& issued) { return levels[issued.command]; };
  std::ranges::stable_sort(order, {}, level_of);
  for (std::size_t index = 0; index < order.size(); ++index)
    order[index].follows_barrier =
        index == 0 || level_of(order[index]) != level_of(order[index - 1]);
  return order;
}

}  // namespace sporkle::hal
