# A user's project, in one language alone.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES ${LANGUAGE})

if(CHECKOUT)
  enable_language(CXX)
  add_subdirectory(${CHECKOUT} sporkle)
else()
  find_package(sporkle 0.3 REQUIRED)
endif()

add_executable(program ${SOURCE})
target_link_libraries(program PRIVATE sporkle::$<IF:$<STREQUAL:${LANGUAGE},Fortran>,fortran,sporkle>)
