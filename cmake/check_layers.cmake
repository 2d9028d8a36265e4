# Fails the build if a file under SOURCE_DIR includes a header from a layer that its own may not use.
# It also keeps the system's headers in os/. docs/architecture.md describes the layers.
cmake_minimum_required(VERSION 3.25)

set(os_uses)
set(core_uses)
set(io_uses core)
set(device_uses core io shaders)
set(backends_uses core io device shaders)
set(compiler_uses core device shaders)
set(plan_uses core device)
set(tune_uses core io device plan shaders)
set(schedule_uses core io device backends plan tune)
set(ops_uses core io device compiler plan shaders)
set(graph_uses core device compiler plan ops)
set(onnx_uses core io graph ops plan)
set(runtime_uses core io device compiler plan tune schedule ops graph onnx)
set(api_uses core io device backends compiler plan tune schedule ops graph onnx runtime)
set(cli_uses)
set(bindings_uses)

# Any other header that has an extension is taken for the system's.
set(libraries "(CLI|EGL|GL|fmt|hwy|libexif|nanobind|nlohmann|shaderc|spirv|vulkan|webp)/.*"
  "(cxxabi|[a-z]+intrin|jerror|jpeglib|png|stdbool|stdint|xxhash|zip)\\.h")
list(JOIN libraries | libraries)

file(GLOB_RECURSE files RELATIVE ${SOURCE_DIR} ${SOURCE_DIR}/*.cpp ${SOURCE_DIR}/*.hpp)
foreach(file IN LISTS files)
  string(REGEX MATCH "^[a-z]+" layer ${file})
  set(allowed sporkle os ${layer} ${${layer}_uses})  # Every layer may use the first two.
  file(STRINGS ${SOURCE_DIR}/${file} includes REGEX "^#include \"")
  foreach(include IN LISTS includes)
    string(REGEX REPLACE "^#include \"([^/\"]*).*" "\\1" used "${include}")
    if(NOT used IN_LIST allowed)
      message(SEND_ERROR "${file}: the layer ${layer} may not use ${used}: ${include}")
    endif()
  endforeach()

  if(NOT file MATCHES "^os/.*\\.cpp$|^backends/amd/")
    file(STRINGS ${SOURCE_DIR}/${file} includes REGEX "^# *include <(.*\\..*|cerrno|csignal)>")
    list(FILTER includes EXCLUDE REGEX "<(${libraries})>")
    foreach(include IN LISTS includes)
      message(SEND_ERROR "${file}: only a source in os/ may use a system header: ${include}")
    endforeach()
  endif()
endforeach()
