install(DIRECTORY consoles grafana prometheus DESTINATION ${CMAKE_INSTALL_DATADIR}/rocesniff/monitoring)
install(PROGRAMS cost fleet DESTINATION ${CMAKE_INSTALL_DATADIR}/rocesniff/monitoring)
