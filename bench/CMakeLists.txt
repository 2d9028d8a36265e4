sporkle_import(sporkle_onednn oneapi/dnnl/dnnl.hpp LIBRARIES dnnl)

add_executable(compare_onednn compare_onednn.cpp)
target_link_libraries(compare_onednn PRIVATE sporkle fmt::fmt sporkle_onednn)

add_executable(compare_auto compare_auto.cpp)
target_link_libraries(compare_auto PRIVATE sporkle fmt::fmt)
