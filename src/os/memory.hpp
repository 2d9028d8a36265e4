// The host's memory, in whole pages.
#pragma once

#include <cstddef>

namespace sporkle::os {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

/// The machine's memory, or its container's limit if that is lower.
std::size_t usable_memory_bytes();

/// Pages of their own, which are huge ones where the size allows. Null if there is no room.
std::byte* map_pages(std::size_t bytes);
/// Takes the size that map_pages was given.
void unmap_pages(std::byte* data, std::size_t bytes);

/// Returns the heap's free pages to the system. `free` keeps those that lie among blocks in use.
void trim_heap();

/// Only a hint.
void prefer_huge_pages(std::byte* data, std::size_t bytes);

}  // namespace sporkle::os
