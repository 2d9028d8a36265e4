find_package(GTest REQUIRED)
sporkle_import(sporkle_rapidcheck rapidcheck.h LIBRARIES rapidcheck)

add_subdirectory(amd)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp amd/*_test.cpp amd/rig.cpp fuzz/parsers.cpp
  support/*.cpp)
if(NOT SPORKLE_OPENGL)
  list(FILTER sources EXCLUDE REGEX opengl_test)
endif()
if(NOT SPORKLE_VULKAN)
  list(FILTER sources EXCLUDE REGEX vulkan_test)
endif()
add_executable(sporkle_tests ${sources})
target_include_directories(sporkle_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(sporkle_tests PRIVATE
  SPORKLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  SPORKLE_VULKAN=$<BOOL:${SPORKLE_VULKAN}>
  SPORKLE_OPENGL=$<BOOL:${SPORKLE_OPENGL}>)
# The work under test is in the library, so the tests themselves are compiled for a short build.
target_compile_options(sporkle_tests PRIVATE -O0)
sporkle_precompile(sporkle_tests <gmock/gmock.h>)
sporkle_unify(sporkle_tests)
target_link_libraries(sporkle_tests PRIVATE
  sporkle sporkle_stand_in fmt::fmt nlohmann_json::nlohmann_json sporkle_rapidcheck
  GTest::gtest GTest::gmock GTest::gtest_main)
if(SPORKLE_VULKAN)
  target_link_libraries(sporkle_tests PRIVATE sporkle_vulkan_headers)
  add_subdirectory(drivers)
endif()

include(GoogleTest)
function(sporkle_discover_tests filter)
  gtest_discover_tests(sporkle_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER ${filter}
    PROPERTIES TIMEOUT 600 ENVIRONMENT SPORKLE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache ${ARGN})
endfunction()
# Mesa's software GPUs compile a third sooner for narrow vectors, but then have no matrices.
set(without_matrices */opengl*:*/vulkan_baseline)
sporkle_discover_tests(-${without_matrices})
sporkle_discover_tests(${without_matrices} ENVIRONMENT_MODIFICATION LP_NATIVE_VECTOR_WIDTH=set:128)

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_executable(sporkle_fuzz EXCLUDE_FROM_ALL fuzz/main.cpp fuzz/parsers.cpp)
  target_include_directories(sporkle_fuzz PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(sporkle_fuzz PRIVATE SPORKLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(sporkle_fuzz PRIVATE sporkle fmt::fmt)
  target_link_options(sporkle_fuzz PRIVATE -fsanitize=fuzzer)
endif()
