# Fails the build if a file under SOURCE_DIR includes a header from a layer that its own may not use.
# docs/architecture.md describes the layers.
cmake_minimum_required(VERSION 3.25)

set(core_uses)
set(io_uses core)
set(device_uses core io shaders)
set(backends_uses core device)
set(compiler_uses core device shaders)
set(plan_uses core device)
set(tune_uses core io device plan shaders)
set(schedule_uses core io device backends plan tune)
set(ops_uses core io device compiler plan shaders)
set(api_uses core io device compiler plan tune schedule ops)
set(cli_uses)
set(bindings_uses)

file(GLOB_RECURSE files RELATIVE ${SOURCE_DIR} ${SOURCE_DIR}/*.cpp ${SOURCE_DIR}/*.hpp)
foreach(file IN LISTS files)
  string(REGEX MATCH "^[a-z]+" layer ${file})
  set(allowed sporkle ${layer} ${${layer}_uses})  # Every layer shares the public vocabulary.
  file(STRINGS ${SOURCE_DIR}/${file} includes REGEX "^#include \"")
  foreach(include IN LISTS includes)
    string(REGEX REPLACE "^#include \"([^/\"]*).*" "\\1" used "${include}")
    if(NOT used IN_LIST allowed)
      message(SEND_ERROR "${file}: the layer ${layer} may not use ${used}: ${include}")
    endif()
  endforeach()
endforeach()
