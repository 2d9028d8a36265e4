add_executable(count_spills EXCLUDE_FROM_ALL count_spills.cpp dry_run.cpp)
target_include_directories(count_spills PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_compile_options(count_spills PRIVATE -O0)
target_link_libraries(count_spills PRIVATE sporkle fmt::fmt nlohmann_json::nlohmann_json)
