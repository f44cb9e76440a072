rocesniff_library(wire PACKET_PATH PUBLIC rocesniff::base PRIVATE PkgConfig::ISAL)

# For programs outside this tree: find_package(rocesniff), then link rocesniff::wire.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rocesniff)
write_basic_package_version_file(rocesniff-config-version.cmake COMPATIBILITY SameMajorVersion)
target_compile_features(rocesniff_wire INTERFACE cxx_std_20)
install(TARGETS rocesniff_wire rocesniff_base EXPORT rocesniff-targets ARCHIVE COMPONENT library)
install(EXPORT rocesniff-targets NAMESPACE rocesniff:: DESTINATION ${package_folder} COMPONENT library)
install(FILES rocesniff-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/rocesniff-config-version.cmake
  DESTINATION ${package_folder} COMPONENT library)
install(DIRECTORY ../base ../wire DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rocesniff COMPONENT library
  FILES_MATCHING PATTERN *.h)
