#pragma once

#include <gtest/gtest.h>

#include "tune/trial.hpp"

namespace sporkle::testing {

/// Runs the candidate, and checks its output. On the CPU each operand lies against a page that
/// cannot be touched, before it and then after it. On a GPU, NaNs follow each, and must stay.
::testing::AssertionResult is_right_between_guards(tuning::Trial& trial,
                                                   const plan::Candidate& candidate,
                                                   plan::Sizes sizes = plan::Sizes::constants);

/// The same for the size-free form, which must also give the bits of the specialised one.
::testing::AssertionResult is_right_with_either_sizes(tuning::Trial& trial,
                                                      const plan::Candidate& candidate);

enum class Values : std::uint8_t {
  centred,   ///< Normally distributed.
  positive,  ///< The magnitudes of those.
  flat,      ///< The first of those, throughout each operand.
};

tuning::Trial::Fill operands_of(Values values, std::uint64_t seed);

/// Of the trial's output as it is on the device.
std::vector<std::uint8_t> output_bytes(const tuning::Trial& trial);

}  // namespace sporkle::testing
