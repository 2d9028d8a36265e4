#include "device/program_cache.hpp"

#include <algorithm>
#include <utility>

namespace sporkle::hal {

// Of the text it takes only the length, which tells nearly all shaders apart and costs nothing.
std::size_t ProgramCache::Hash::operator()(const GlslSource& source) const {
  return source.shader->text.size() ^ source.constants.hash();
}

std::shared_ptr<const Program> ProgramCache::find(const GlslSource& source) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(source);
  if (found == entries_.end()) return nullptr;
  found->second.last_use = ++uses_;
  return found->second.program;
}

std::shared_ptr<const Program> ProgramCache::insert(const GlslSource& source,
                                                    std::shared_ptr<const Program> program) {
  constexpr std::size_t kMostPrograms = 1024;
  const std::scoped_lock lock(mutex_);
  if (entries_.size() == kMostPrograms) {
    entries_.erase(std::ranges::min_element(entries_, {},
                                            [](const auto& each) { return each.second.last_use; }));
  }
  return entries_.try_emplace(source, Entry{std::move(program), ++uses_}).first->second.program;
}

}  // namespace sporkle::hal
