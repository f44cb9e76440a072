# Every source file in the current folder and below.
function(rocesniff_sources out)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS *.cpp *.c)
  set(${out} ${found} PARENT_SCOPE)
endfunction()

function(rocesniff_optimise target)
  # Optimising under a sanitizer takes longer than the tests then save; only fuzzing gains by it.
  if(ROCESNIFF_SANITIZE MATCHES "fuzzer")
    target_compile_options(${target} PRIVATE -O1)
  elseif(NOT ROCESNIFF_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    target_compile_options(${target} PRIVATE -O2)
  endif()
endfunction()

# rocesniff_library(NAME [PACKET_PATH] [SOURCES files...] [PUBLIC libs...] [PRIVATE libs...])
# Makes rocesniff::NAME from the current folder. Its headers are "rocesniff/NAME/...", and only targets that link
# it can include them: that is what keeps the layers in order.
function(rocesniff_library name)
  cmake_parse_arguments(ARG "PACKET_PATH" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  if(NOT ARG_SOURCES)
    rocesniff_sources(ARG_SOURCES)
  endif()
  add_library(rocesniff_${name} STATIC ${ARG_SOURCES})
  add_library(rocesniff::${name} ALIAS rocesniff_${name})
  set_target_properties(rocesniff_${name} PROPERTIES EXPORT_NAME ${name})
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_root}/rocesniff)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/rocesniff/${name} SYMBOLIC)
  target_include_directories(rocesniff_${name} PUBLIC
    $<BUILD_INTERFACE:${include_root}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(rocesniff_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_PACKET_PATH)
    rocesniff_optimise(rocesniff_${name})
  endif()
endfunction()

# rocesniff_embed(TARGET SYMBOL FILE) defines `extern const std::string_view rocesniff::embedded::SYMBOL`.
function(rocesniff_embed target symbol file)
  get_filename_component(path ${file} ABSOLUTE)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_${symbol}.cpp)
  add_custom_command(OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DINPUT=${path} -DOUTPUT=${source} -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Embed.cmake
    DEPENDS ${path} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Embed.cmake)
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${source})
endfunction()
