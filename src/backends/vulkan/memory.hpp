#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/vulkan/api.hpp"
#include "backends/vulkan/device.hpp"
#include "device/residency.hpp"

namespace sporkle::vulkan {

/// The best of the `allowed` memory types, which are in the driver's order.
std::uint32_t choose_memory_type(const Physical& physical, std::span<const std::uint32_t> allowed,
                                 hal::Memory memory);

/// Allocates from a device's memory types.
class Allocator final : public hal::Residency {
 public:
  Allocator(const Api& api, const Physical& physical);

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory memory);

  [[nodiscard]] std::vector<Way> ways() const override;
  Placed allocate_by(std::size_t way, std::size_t bytes) override;
  std::optional<std::uint64_t> free_bytes() override;

 private:
  [[nodiscard]] std::uint32_t type_for(hal::Memory memory) const {
    return choose_memory_type(physical_, types_, memory);
  }
  [[nodiscard]] VkMemoryPropertyFlags flags_of(std::uint32_t type) const;
  std::unique_ptr<hal::Buffer> allocate_from(std::uint32_t type, std::size_t bytes, bool mapped);

  const Api& api_;
  const Physical& physical_;
  std::vector<std::uint32_t> types_;  // Those that can hold a buffer, in the driver's order.
  std::shared_ptr<const void> tickets_ = std::make_shared<char>();  // One owner per allocation.
};

}  // namespace sporkle::vulkan
