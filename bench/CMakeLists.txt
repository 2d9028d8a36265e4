foreach(program compare_auto compare_launch compare_onednn compare_size_free compare_stream
    time_calls)
  add_executable(${program} ${program}.cpp)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${program} PRIVATE sporkle fmt::fmt)
endforeach()

target_link_libraries(compare_size_free PRIVATE nlohmann_json::nlohmann_json)

sporkle_import(sporkle_onednn oneapi/dnnl/dnnl.hpp LIBRARIES dnnl)
target_link_libraries(compare_onednn PRIVATE sporkle_onednn)
