set(control_sources src/daemon_link.cpp src/identity.cpp src/job.cpp src/job_memory.cpp src/releases.cpp)
optimise_lightly(${control_sources})

add_library(farheap SHARED
  ${control_sources} src/c_api.cpp src/heaps.cpp src/host_caller.cpp src/job_operations.cpp src/process.cpp)
add_library(farheap::farheap ALIAS farheap)
target_include_directories(farheap PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/proto/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(farheap INTERFACE cxx_std_17)
target_link_libraries(farheap PRIVATE farheap_client_proto)
# It stays loaded, because a fork handler and perhaps a thread refer to it.
target_link_options(farheap PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map LINKER:-z,nodelete)
set_target_properties(farheap PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 INSTALL_RPATH "$ORIGIN" LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)

install(TARGETS farheap EXPORT farheap)
install(DIRECTORY include/ TYPE INCLUDE)

include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/farheap)
install(EXPORT farheap NAMESPACE farheap:: FILE farheap-config.cmake DESTINATION ${package_directory})
write_basic_package_version_file(farheap-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/farheap-config-version.cmake DESTINATION ${package_directory})

file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH relative_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH relative_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(farheap.pc.in farheap.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/farheap.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
