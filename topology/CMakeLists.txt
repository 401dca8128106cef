pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)

add_library(farheap_topology STATIC machine.cpp nics.cpp pairing.cpp peer_route.cpp report.cpp)
target_link_libraries(farheap_topology PUBLIC farheap_proto PRIVATE PkgConfig::HWLOC)
