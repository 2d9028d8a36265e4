#pragma once

#include <utility>

#include "core/pinned.hpp"

namespace sporkle {

/// Calls a function when the scope ends: RAII for a C resource that is used in one place.
template <class Function>
class ScopeExit : Pinned {
 public:
  explicit ScopeExit(Function function) : function_(std::move(function)) {}
  ~ScopeExit() { function_(); }

 private:
  Function function_;
};

}  // namespace sporkle
