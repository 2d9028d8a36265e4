add_executable(blur blur.cpp)
target_link_libraries(blur PRIVATE sporkle::sporkle)
