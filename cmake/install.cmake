# The shared library, the command, and the packages for CMake and pkg-config.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The same objects as the static library. A minor release may change the layout of C++ structs.
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
file(CONFIGURE OUTPUT shared.cpp CONTENT "")
add_library(sporkle_shared SHARED ${PROJECT_BINARY_DIR}/shared.cpp)
set_target_properties(sporkle_shared PROPERTIES
  OUTPUT_NAME sporkle EXPORT_NAME sporkle LINK_DEPENDS ${exports}
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(sporkle_shared INTERFACE cxx_std_20)
target_link_libraries(sporkle_shared PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,sporkle>)
target_link_options(sporkle_shared PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
# A path that changes at installation is padded with empty entries, which mean the working folder.
set_target_properties(sporkle_shared sporkle_cli PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

# A compiler from outside the system, such as conda's, comes with libraries that the system lacks.
# Those in use are installed too, in a folder of their own. A program that is built with the
# system's compiler must then link and load the newer C++ runtime there.
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH compiler_folder)
cmake_path(SET runtime_folder NORMALIZE ${compiler_folder}/../lib)
set(runtime_flags)
if(EXISTS ${runtime_folder}/libstdc++.so.6 AND NOT runtime_folder MATCHES "^(/usr)?/lib")
  set(private ${CMAKE_INSTALL_LIBDIR}/sporkle)
  file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(sporkle_shared PROPERTIES INSTALL_RPATH $ORIGIN/sporkle)
  set_target_properties(sporkle_cli PROPERTIES
    INSTALL_RPATH "$ORIGIN/${lib_from_bin}/sporkle;$ORIGIN/${lib_from_bin}/sporkle/command")
  install(RUNTIME_DEPENDENCY_SET libraries POST_EXCLUDE_REGEXES "^(/usr)?/lib"
    LIBRARY DESTINATION ${private})
  # Programs search the folder above, where libzip's OpenSSL would hide their own.
  install(RUNTIME_DEPENDENCY_SET command_libraries
    PRE_INCLUDE_REGEXES "^lib(zip|crypto|bz2|z)\\." PRE_EXCLUDE_REGEXES "."
    DIRECTORIES ${runtime_folder} LIBRARY DESTINATION ${private}/command)

  set(runtime FOLDER/libstdc++.so.6 -Wl,-rpath,FOLDER -Wl,-rpath-link,FOLDER)
  string(REPLACE FOLDER "$<INSTALL_PREFIX>/${private}" for_cmake "${runtime}")
  target_link_libraries(sporkle_shared INTERFACE "$<INSTALL_INTERFACE:${for_cmake}>")
  string(REPLACE FOLDER "\${libdir}/sporkle" for_pkg_config "${runtime}")
  list(JOIN for_pkg_config " " runtime_flags)
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/sporkle)
configure_package_config_file(cmake/sporkle-config.cmake.in sporkle-config.cmake
  INSTALL_DESTINATION ${package} PATH_VARS CMAKE_INSTALL_DATADIR)
write_basic_package_version_file(sporkle-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH prefix_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/sporkle.pc.in sporkle.pc @ONLY)

install(TARGETS sporkle_shared EXPORT sporkle-targets RUNTIME_DEPENDENCY_SET libraries
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS sporkle_cli RUNTIME_DEPENDENCY_SET command_libraries)
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY src/bindings/fortran/ DESTINATION ${CMAKE_INSTALL_DATADIR}/sporkle)
install(EXPORT sporkle-targets NAMESPACE sporkle:: DESTINATION ${package})
install(FILES cmake/fortran.cmake ${PROJECT_BINARY_DIR}/sporkle-config.cmake
  ${PROJECT_BINARY_DIR}/sporkle-config-version.cmake DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/sporkle.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
