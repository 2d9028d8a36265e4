function(sporkle_add_folders target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" EXCEPT "")
  list(TRANSFORM arg_UNPARSED_ARGUMENTS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  target_sources(${target} PRIVATE ${sources})
endfunction()

# What the library shares with the tool that precompiles its kernels.
add_library(sporkle_front OBJECT ${CMAKE_CURRENT_SOURCE_DIR}/ops/builtin/definitions.cpp)
sporkle_add_folders(sporkle_front os core compiler)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS
  *.comp compiler/emit/*.glsl *.inc ops/*.f90)
sporkle_embed_shaders(sporkle_front device/prelude.glsl ${kernels})
sporkle_list_kernels(ops/builtin/kernels)
target_include_directories(sporkle_front PUBLIC ${PROJECT_SOURCE_DIR}/include . ${generated})
target_link_libraries(sporkle_front PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
sporkle_precompile(sporkle_front)
sporkle_unify(sporkle_front)

add_executable(sporkle_precompile ops/builtin/tool/precompile.cpp)
set_target_properties(sporkle_precompile PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
target_link_libraries(sporkle_precompile PRIVATE sporkle_front)

add_library(sporkle STATIC)
add_library(sporkle::sporkle ALIAS sporkle)
sporkle_add_folders(sporkle io device backends/cpu backends/amd plan tune schedule ops graph onnx runtime api
  bindings/c EXCEPT "builtin/(tool|definitions)")
add_dependencies(sporkle sporkle_front_shaders)

target_compile_features(sporkle PUBLIC cxx_std_20)
target_include_directories(sporkle PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE . ${generated})
target_compile_definitions(sporkle PRIVATE
  SPORKLE_VERSION="${PROJECT_VERSION}"
  SPORKLE_VULKAN=$<BOOL:${SPORKLE_VULKAN}>
  SPORKLE_OPENGL=$<BOOL:${SPORKLE_OPENGL}>)
target_link_libraries(sporkle PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json PNG::PNG JPEG::JPEG sporkle_exif sporkle_highway
  sporkle_protobuf sporkle_webp sporkle_xxhash Threads::Threads ${CMAKE_DL_LIBS})

sporkle_precompile(sporkle)
if(SPORKLE_VULKAN)
  sporkle_add_folders(sporkle backends/vulkan)
  target_link_libraries(sporkle PRIVATE sporkle_vulkan_headers sporkle_shaderc)
endif()
if(SPORKLE_OPENGL)
  sporkle_add_folders(sporkle backends/opengl)
  target_link_libraries(sporkle PRIVATE sporkle_egl_headers sporkle_gl_headers)
endif()

# Algorithms name their parts alike, and Highway's sources include themselves.
sporkle_unify(sporkle EXCEPT "ops/conv/[cg]pu/|attention/cpu/simd|gemv_simd|probe/kernels|builtin/host_(moves|rows)")
target_sources(sporkle PRIVATE $<TARGET_OBJECTS:sporkle_front>)
sporkle_add_onnx_decoder(sporkle onnx/schema.proto)
sporkle_list_operators(onnx/operators)
sporkle_add_precompiled_kernels(sporkle sporkle_precompile)

add_custom_target(sporkle_check_layers
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR}
          -P ${PROJECT_SOURCE_DIR}/cmake/check_layers.cmake
  COMMENT "Checking the layers"
  VERBATIM)
add_dependencies(sporkle sporkle_check_layers)

add_executable(sporkle_cli)
sporkle_add_folders(sporkle_cli cli)
set_target_properties(sporkle_cli PROPERTIES OUTPUT_NAME sporkle)
target_include_directories(sporkle_cli PRIVATE .)
# libzip brings OpenSSL, so only the command links it.
target_link_libraries(sporkle_cli PRIVATE
  sporkle CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json sporkle_zip)
sporkle_precompile(sporkle_cli <nlohmann/json.hpp>)
sporkle_unify(sporkle_cli)
# The command only parses and prints, so it is compiled for a short build.
target_compile_options(sporkle_cli PRIVATE -O0)
