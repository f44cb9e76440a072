cmake_minimum_required(VERSION 3.25)
project(rocesniff VERSION 1.0.0 DESCRIPTION "An always-on sniffer for RDMA networks" LANGUAGES C CXX)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/tools/cmake)
include(GNUInstallDirs)
include(BuildSettings)
include(Dependencies)
include(Targets)

# Each library may use only those before it.
foreach(folder
    lib/base lib/cli lib/wire lib/traffic lib/capture lib/host lib/storage lib/analysis lib/json lib/report lib/store
    lib/pipeline lib/serve daemon tools/rocesniff tools/simnic tools/bench tools/monitoring tools/wireshark systemd)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(ROCESNIFF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(Packaging OPTIONAL)
