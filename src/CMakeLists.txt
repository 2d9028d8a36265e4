function(sporkle_add_folders target)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  target_sources(${target} PRIVATE ${sources})
endfunction()

add_library(sporkle STATIC)
add_library(sporkle::sporkle ALIAS sporkle)
sporkle_add_folders(sporkle core io device compiler backends/cpu plan tune schedule ops api bindings/c)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS *.comp compiler/emit/*.glsl compiler/emit/*.inc)
sporkle_embed_shaders(sporkle device/prelude.glsl ${kernels})

target_compile_features(sporkle PUBLIC cxx_std_20)
target_include_directories(sporkle PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_compile_definitions(sporkle PRIVATE
  SPORKLE_VERSION="${PROJECT_VERSION}"
  SPORKLE_VULKAN=$<BOOL:${SPORKLE_VULKAN}>
  SPORKLE_OPENGL=$<BOOL:${SPORKLE_OPENGL}>)
target_link_libraries(sporkle PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json PNG::PNG JPEG::JPEG sporkle_exif sporkle_highway
  sporkle_xxhash Threads::Threads ${CMAKE_DL_LIBS})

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
sporkle_unify(sporkle EXCEPT "ops/conv/[cg]pu/|probe/kernels")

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
target_link_libraries(sporkle_cli PRIVATE
  sporkle CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
sporkle_precompile(sporkle_cli <nlohmann/json.hpp>)
sporkle_unify(sporkle_cli)
# The command only parses and prints, so it is compiled for a short build.
target_compile_options(sporkle_cli PRIVATE -O0)
