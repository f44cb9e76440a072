install(DIRECTORY rocesniff DESTINATION ${CMAKE_INSTALL_DATADIR}/rocesniff/wireshark)
