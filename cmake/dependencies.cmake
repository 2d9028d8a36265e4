# No GPU driver or loader is linked: only their headers are needed, and they are opened at run time.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)

# For the libraries whose CMake packages are missing, or differ, between distributions.
function(sporkle_import target header)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" LIBRARIES)
  add_library(${target} INTERFACE IMPORTED)
  find_path(${target}_INCLUDE_DIR ${header} REQUIRED)
  target_include_directories(${target} INTERFACE ${${target}_INCLUDE_DIR})
  foreach(library IN LISTS arg_LIBRARIES)
    find_library(${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(${target} INTERFACE ${${library}_LIBRARY})
  endforeach()
endfunction()

sporkle_import(sporkle_highway hwy/highway.h LIBRARIES hwy)
sporkle_import(sporkle_exif libexif/exif-data.h LIBRARIES exif)
sporkle_import(sporkle_webp webp/demux.h LIBRARIES webpdemux webp)
sporkle_import(sporkle_zip zip.h LIBRARIES zip)
sporkle_import(sporkle_xxhash xxhash.h)

# Protobuf's C runtime has no registry of messages, so it cannot clash with another copy of ONNX's.
sporkle_import(sporkle_protobuf protobuf-c/protobuf-c.h LIBRARIES protobuf-c)
find_program(SPORKLE_PROTOC protoc REQUIRED)
find_program(SPORKLE_PROTOC_GEN_C protoc-gen-c REQUIRED)

if(SPORKLE_OPENGL)
  sporkle_import(sporkle_egl_headers EGL/egl.h)
  sporkle_import(sporkle_gl_headers GL/glcorearb.h)
endif()

if(SPORKLE_VULKAN)
  sporkle_import(sporkle_vulkan_headers vulkan/vulkan_core.h)
  sporkle_import(sporkle_shaderc shaderc/shaderc.hpp LIBRARIES shaderc)

  include(CheckCXXSourceCompiles)
  block()
    set(CMAKE_REQUIRED_LIBRARIES sporkle_shaderc)
    check_cxx_source_compiles("
      #include <shaderc/shaderc.h>
      int main() { return shaderc_compiler_initialize() == nullptr; }" SPORKLE_SHADERC_LINKS)
  endblock()

  # Debian 12's shared shaderc has undefined symbols. The static archives work, as one link group.
  if(NOT SPORKLE_SHADERC_LINKS)
    set(archives)
    foreach(name shaderc_combined glslang SPIRV MachineIndependent GenericCodeGen OSDependent
                 OGLCompiler SPIRV-Tools-opt SPIRV-Tools)
      find_library(${name}_ARCHIVE lib${name}.a REQUIRED)
      list(APPEND archives ${${name}_ARCHIVE})
    endforeach()
    set_target_properties(sporkle_shaderc PROPERTIES
      INTERFACE_LINK_LIBRARIES "-Wl,--start-group;${archives};-Wl,--end-group")
  endif()
endif()
