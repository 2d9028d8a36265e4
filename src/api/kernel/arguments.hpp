#pragma once

#include <vector>

#include "runtime/kernel/binding.hpp"

namespace sporkle::detail {

/// Matches a call's arguments with the kernel's, or throws InputError. The result refers to them.
KernelBinding check_arguments(KernelFile& file, const std::vector<KernelArgument>& arguments);

}  // namespace sporkle::detail
