# Diagnosis runs one way: duplicate filter, then transport, then rules. A stage can include only what it is given here.
# So the transport knows no threshold or finding, and a rule can neither change a flow nor ask for a packet.
function(analysis_stage name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;SEES" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(analysis_${name} OBJECT ${sources})
  set(root ${CMAKE_CURRENT_BINARY_DIR}/${name}_include)
  file(REMOVE_RECURSE ${root})
  file(MAKE_DIRECTORY ${root}/rocesniff/analysis)
  foreach(part ${ARG_FOLDERS} ${ARG_SEES})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${part} ${root}/rocesniff/analysis/${part} SYMBOLIC)
  endforeach()
  target_include_directories(analysis_${name} PRIVATE ${root} ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(analysis_${name} PRIVATE rocesniff::storage absl::flat_hash_map absl::inlined_vector)
  rocesniff_optimise(analysis_${name})
  target_sources(rocesniff_analysis PRIVATE $<TARGET_OBJECTS:analysis_${name}>)
endfunction()

file(GLOB joining CONFIGURE_DEPENDS *.cpp port/*.cpp)
rocesniff_library(analysis PACKET_PATH SOURCES ${joining}
  PUBLIC rocesniff::base rocesniff::wire rocesniff::storage PRIVATE absl::flat_hash_map absl::inlined_vector PkgConfig::ISAL)
analysis_stage(prediction FOLDERS prediction SEES flows connection.h)
target_link_libraries(analysis_prediction PRIVATE PkgConfig::ISAL)
analysis_stage(duplicates FOLDERS duplicates)
analysis_stage(transport FOLDERS flows transport SEES duplicates budget.h connection.h)
analysis_stage(rules FOLDERS findings rules SEES flows budget.h connection.h finding.h settings.h totals.h)

# Adding the file rules/NAME.cpp adds the rule.
file(GLOB rule_files CONFIGURE_DEPENDS rules/*.cpp)
list(TRANSFORM rule_files REPLACE ".*/(.*)\\.cpp" "ROCESNIFF_LISTED_RULE(\\1)\n")
string(JOIN "" rule_list ${rule_files})
file(CONFIGURE OUTPUT rules.inc CONTENT "${rule_list}")
