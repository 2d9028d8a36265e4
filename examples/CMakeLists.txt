# Also a project of its own, against an installed Sporkle:
#   cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX && cmake --build out
cmake_minimum_required(VERSION 3.25)
project(sporkle_examples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  enable_language(C Fortran)  # Before find_package, which then defines sporkle::fortran.
  find_package(sporkle REQUIRED)

  add_executable(edges edges.c)
  target_link_libraries(edges PRIVATE sporkle::sporkle)
  add_executable(heat heat.f90)
  target_link_libraries(heat PRIVATE sporkle::fortran)
endif()

foreach(example blur stream)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE sporkle::sporkle)
endforeach()
