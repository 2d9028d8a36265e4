// The simplest step that shows where a launch's bindings begin and what its parameters are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>

#include "device/runtime.hpp"
#include "plan/recipe.hpp"

namespace sporkle::testing {

/// The words that one workgroup adds to, which fill one grain of a buffer.
constexpr std::size_t kAddedWords = hal::kBufferGrain / sizeof(std::uint32_t);
constexpr std::size_t kParameters = std::tuple_size_v<hal::Parameters>;

/// Word i of the second binding becomes that of the first plus parameter i % 12.
plan::Step adding(const hal::Capabilities& device, plan::Slot from, plan::Slot to,
                  const hal::Parameters& parameters, std::int64_t groups = 1);

/// Runs two such steps between parts of two buffers, and checks every word of the second.
void expect_offsets_and_parameters_to_arrive(hal::Runtime& runtime);

}  // namespace sporkle::testing
