#pragma once

#include <string>

namespace sporkle::cli {

/// The text without the user's and the machine's names, paths, addresses, UUIDs and serial numbers.
/// It errs on the side of removing, since drivers print what they like.
std::string anonymous(std::string text);

}  // namespace sporkle::cli
