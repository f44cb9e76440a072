# systemd reads lib/, never lib64/ or a multiarch folder.
install(FILES rocesniffd.sysusers DESTINATION lib/sysusers.d RENAME rocesniffd.conf)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/rocesniff USE_SOURCE_PERMISSIONS)
install(FILES rocesniffd.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/rocesniff/examples)

configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake)
