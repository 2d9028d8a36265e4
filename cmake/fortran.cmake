# Defines sporkle::fortran in a project that has enabled Fortran. The module is compiled there, since
# no compiler reads another's .mod files.
function(sporkle_add_fortran folder)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(TARGET sporkle::fortran OR NOT "Fortran" IN_LIST languages)
    return()
  endif()
  set(modules ${CMAKE_CURRENT_BINARY_DIR}/sporkle-modules)
  add_library(sporkle_fortran STATIC EXCLUDE_FROM_ALL
    ${folder}/sporkle_c.f90 ${folder}/sporkle.f90 ${folder}/sporkle_kernel.f90)
  add_library(sporkle::fortran ALIAS sporkle_fortran)
  set_target_properties(sporkle_fortran PROPERTIES
    Fortran_MODULE_DIRECTORY ${modules} POSITION_INDEPENDENT_CODE ON)
  target_include_directories(sporkle_fortran PUBLIC ${modules})
  target_link_libraries(sporkle_fortran PUBLIC sporkle::sporkle)
endfunction()
