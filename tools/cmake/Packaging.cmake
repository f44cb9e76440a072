# The manual, the shells' completions, and the .deb. tools/package drives this.
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

find_program(PYTHON3 python3)
if(PYTHON3 AND TARGET rocesniffd AND NOT CMAKE_CROSSCOMPILING)
  set(generator ${PROJECT_SOURCE_DIR}/tools/packaging/from_help.py)
  set(generated ${PROJECT_BINARY_DIR}/share)
  add_custom_command(OUTPUT ${generated}/man/man8/rocesniffd.8
    COMMAND ${PYTHON3} ${generator} ${generated} $<TARGET_FILE:rocesniffd> $<TARGET_FILE:rocesniff>
    DEPENDS ${generator} rocesniffd rocesniff
    COMMENT "Making man pages and completions from --help")
  add_custom_target(manuals ALL DEPENDS ${generated}/man/man8/rocesniffd.8)
  install(DIRECTORY ${generated}/man/ DESTINATION ${CMAKE_INSTALL_MANDIR})
  install(DIRECTORY ${generated}/bash-completion ${generated}/zsh DESTINATION ${CMAKE_INSTALL_DATADIR})
else()
  message(STATUS "No man pages or completions: they are made by python3, from the built programs")
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The rocesniff project <root@localhost>" CACHE STRING "The package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "always-on sniffer for RDMA networks")
set(CPACK_PACKAGE_DESCRIPTION "rocesniffd watches the RoCE and InfiniBand traffic of a host, says which
connection suffers and why, exports Prometheus metrics, and keeps the packets
from before a failure. rocesniff reads, explains and extracts them.")
set(CPACK_SET_DESTDIR ON)  # The configuration file lies outside the prefix.
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/tools/packaging/debian/arrange.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# procps has the /bin/kill that the unit reloads with.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "procps, systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "prometheus, wireshark")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(file conffiles postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/tools/packaging/debian/${file})
endforeach()
include(CPack)
