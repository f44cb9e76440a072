# setup/ is what the launcher and the card both know; card/ is the library that the launcher preloads.
foreach(part setup card launcher)
  file(GLOB ${part}_sources CONFIGURE_DEPENDS ${part}/*.cpp)
endforeach()

add_library(simnic_setup STATIC ${setup_sources})
target_include_directories(simnic_setup PUBLIC .)
target_link_libraries(simnic_setup PUBLIC rocesniff::traffic PRIVATE PkgConfig::PCAP)

add_library(simnic_card MODULE ${card_sources})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/card/exports.map)
set_target_properties(simnic_card PROPERTIES OUTPUT_NAME simnic LINK_DEPENDS ${exports})
target_include_directories(simnic_card SYSTEM PRIVATE ${IBVERBS_INCLUDE_DIRS})
target_link_libraries(simnic_card PRIVATE simnic_setup PkgConfig::MNL Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(simnic_card PRIVATE LINKER:--version-script=${exports})
rocesniff_optimise(simnic_card)
# It defines functions of the C library under other names, which cannot stand beside calls of them.
set_source_files_properties(card/system_calls.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(installed_library_folder ${CMAKE_INSTALL_LIBDIR}/rocesniff)
file(RELATIVE_PATH from_binary ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/rocesniff)
add_executable(simnic ${launcher_sources})
target_compile_definitions(simnic PRIVATE SIMNIC_INSTALLED_LIBRARY_FOLDER="${from_binary}")
target_link_libraries(simnic PRIVATE simnic_setup rocesniff::cli ${CMAKE_DL_LIBS})
add_dependencies(simnic simnic_card)

install(TARGETS simnic)
install(TARGETS simnic_card DESTINATION ${installed_library_folder})
