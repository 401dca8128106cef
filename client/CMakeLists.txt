add_library(farheap_public_headers INTERFACE)
target_include_directories(farheap_public_headers INTERFACE include)
add_library(farheap SHARED)

# In each of these two lists, a folder includes only those before it.
begin_layers(farheap)
add_layer(farheap ../proto/include/farheap/types)
add_layer(farheap include/farheap/types)
add_layer(farheap ../proto/include/farheap/impl)
add_layer(farheap include/farheap/impl)
add_layer(farheap include/farheap/impl/rma)
add_layer(farheap include/farheap/impl/collectives)
add_layer(farheap include/farheap/impl/device)
add_layer(farheap include/farheap)

begin_layers(farheap FOLDERS common farheap proto LINKS farheap_client_proto farheap_public_headers)
add_layer(farheap src/base)
add_layer(farheap src/gpu)
add_layer(farheap src/rma)
add_layer(farheap src/bootstrap)
add_layer(farheap src/connection)
add_layer(farheap src/memory)
add_layer(farheap src/job)
add_layer(farheap src/collectives)
add_layer(farheap src/endpoint)
add_layer(farheap src/elastic)
add_layer(farheap src/abi)
compile_image(src/gpu/kernels.cu src/gpu/kernel_image.cpp)
file(RELATIVE_PATH lib_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
set_source_files_properties(src/bootstrap/daemon_start.cpp PROPERTIES
  COMPILE_DEFINITIONS FARHEAP_LIB_TO_BIN="${lib_to_bin}")

add_library(farheap::farheap ALIAS farheap)
target_include_directories(farheap PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/proto/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(farheap INTERFACE cxx_std_17)
target_link_libraries(farheap PRIVATE farheap_client_proto)
# It stays loaded, because a fork handler and perhaps a thread refer to it.
target_link_options(farheap PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/abi/exports.map LINKER:-z,nodelete)
set_target_properties(farheap PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 INSTALL_RPATH "$ORIGIN" LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/src/abi/exports.map)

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

add_subdirectory(compat)
