# Embeds GLSL or Fortran files in a target. NAME.comp becomes <shaders/NAME.hpp>, which defines
# sporkle::shaders::NAME. It may include the .glsl files of its folder, of src/device and of
# src/ops/gemm/gpu. Every path is from the folder of NAME.comp.
function(sporkle_embed_shaders target)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed_shader.cmake)
  foreach(shader IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH shader)
    cmake_path(GET shader STEM name)
    cmake_path(GET shader PARENT_PATH folder)
    file(GLOB includes CONFIGURE_DEPENDS ${folder}/*.glsl ${PROJECT_SOURCE_DIR}/src/device/*.glsl
      ${PROJECT_SOURCE_DIR}/src/ops/gemm/gpu/*.glsl)
    set(header ${PROJECT_BINARY_DIR}/generated/shaders/${name}.hpp)
    add_custom_command(
      OUTPUT ${header}
      COMMAND ${CMAKE_COMMAND} -DSHADER=${shader} -DHEADER=${header} -P ${script}
      DEPENDS ${shader} ${includes} ${script}
      COMMENT "Embedding ${name}"
      VERBATIM)
    list(APPEND headers ${header})
  endforeach()
  add_custom_target(${target}_shaders DEPENDS ${headers})
  add_dependencies(${target} ${target}_shaders)
endfunction()

# Writes <shaders/listed_kernels.hpp>, which lists the embedded Fortran files of a folder by name.
function(sporkle_list_kernels folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.f90)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    string(APPEND includes "#include \"shaders/${name}.hpp\"\n")
    string(APPEND entries "{\"${name}\", ${name}.text},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/shaders/listed_kernels.hpp CONTENT [[
#pragma once
@includes@
namespace sporkle::shaders {
struct Listed {
  std::string_view name;
  std::string_view text;
};
inline constexpr Listed kListedKernels[] = {
@entries@};
}
]] @ONLY)
endfunction()
