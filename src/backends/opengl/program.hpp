#pragma once

#include "backends/opengl/context.hpp"
#include "backends/opengl/device.hpp"
#include "device/device.hpp"

namespace sporkle::opengl {

class Program final : public hal::Program {
 public:
  Program(Context& context, const Physical& physical, const hal::GlslSource& source);

  static bool is_cached(const Physical& physical, const hal::GlslSource& source);
  static GLuint name_of(const hal::Program* program) {
    return static_cast<const Program*>(program)->object_.name();
  }

 private:
  Object object_;
};

}  // namespace sporkle::opengl
