# The sources that the build writes: ONNX's decoder and operators' list, and the C of Sporkle's own
# kernels.
set(generated ${PROJECT_BINARY_DIR}/generated)

function(sporkle_add_onnx_decoder target schema)
  set(folder ${generated}/onnx)
  file(MAKE_DIRECTORY ${folder})
  cmake_path(ABSOLUTE_PATH schema)
  cmake_path(GET schema PARENT_PATH schemas)
  add_custom_command(
    OUTPUT ${folder}/schema.pb-c.c ${folder}/schema.pb-c.h
    COMMAND ${SPORKLE_PROTOC} --plugin=protoc-gen-c=${SPORKLE_PROTOC_GEN_C} --c_out=${folder}
            --proto_path=${schemas} ${schema}
    DEPENDS ${schema}
    COMMENT "Generating ONNX's decoder"
    VERBATIM)
  add_custom_target(sporkle_onnx_decoder DEPENDS ${folder}/schema.pb-c.h)
  add_dependencies(${target} sporkle_onnx_decoder)
  sporkle_add_generated(${target} ${folder}/schema.pb-c.c)
endfunction()

# Writes <onnx/families.hpp>, which lists NAME_operators for each NAME.cpp of a folder that has no
# header.
function(sporkle_list_operators folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*pp)
  foreach(file IN LISTS files)
    cmake_path(REPLACE_EXTENSION file .hpp OUTPUT_VARIABLE header)
    cmake_path(GET file STEM name)
    if(NOT header IN_LIST files)
      string(APPEND declarations "Family ${name}_operators();\n")
      string(APPEND entries "${name}_operators,\n")
    endif()
  endforeach()
  file(CONFIGURE OUTPUT ${generated}/onnx/families.hpp CONTENT [[
#pragma once
#include "onnx/operators/operator.hpp"
namespace sporkle::model {
// NOLINTBEGIN(readability-redundant-declaration): a unity source may have defined them already.
@declarations@// NOLINTEND(readability-redundant-declaration)
inline constexpr Family (*kFamilies[])() = {
@entries@};
}
]] @ONLY)
endfunction()

# `tool` runs on the build's own machine, or under CMAKE_CROSSCOMPILING_EMULATOR.
function(sporkle_add_precompiled_kernels target tool)
  set(source ${generated}/precompiled_kernels.cpp)
  add_custom_command(OUTPUT ${source} COMMAND ${tool} ${source} DEPENDS ${tool}
    COMMENT "Compiling the built-in kernels to C" VERBATIM)
  # The kernel language's arithmetic, as for users' kernels.
  sporkle_add_generated(${target} ${source}
    -fwrapv -fno-math-errno -fno-trapping-math -ffp-contract=fast)
endfunction()

# As C++, so that no other compiler is needed.
function(sporkle_add_generated target source)
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-w;${ARGN}"
    SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
endfunction()
