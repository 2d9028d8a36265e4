# Compiles each folder of a target as one source, which halves the time of a build and of a run of
# clang-tidy. So a name in an unnamed namespace must be unique in its folder. Sources that match the
# pattern after EXCEPT stay apart, as all do with -DCMAKE_UNITY_BUILD=OFF.
function(sporkle_unify target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" EXCEPT "")
  if(DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE path)
    if(NOT (arg_EXCEPT AND path MATCHES "${arg_EXCEPT}"))
      cmake_path(GET path PARENT_PATH folder)
      string(REPLACE / _ group ${folder})
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()
