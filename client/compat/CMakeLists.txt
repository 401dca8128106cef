# OpenSHMEM, NVSHMEM and NCCL, as three libraries over libfarheap's public interface.

# It only forwards, some two thousand times.
set_property(SOURCE shmem/src/exports.cpp APPEND PROPERTY COMPILE_OPTIONS "$<$<CONFIG:Release>:-O1>")

add_library(farheap_compat_runtime OBJECT runtime/ending.cpp runtime/runtime.cpp runtime/teams.cpp)
target_link_libraries(farheap_compat_runtime PUBLIC farheap::farheap farheap_common)

function(add_interface_library name description)
  set(target farheap-${name})
  set(map ${CMAKE_CURRENT_SOURCE_DIR}/${name}/src/exports.map)
  list(TRANSFORM ARGN PREPEND ${name}/src/)
  add_library(${target} SHARED ${ARGN})
  add_library(farheap::${name} ALIAS ${target})
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${name}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/farheap/${name}>)
  target_link_libraries(${target} PUBLIC farheap::farheap PRIVATE $<BUILD_INTERFACE:farheap_compat_runtime>)
  # It stays loaded, because handlers of forks and of exit refer to it.
  target_link_options(${target} PRIVATE LINKER:--version-script=${map} LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name} VERSION ${PROJECT_VERSION} SOVERSION 1 INSTALL_RPATH "$ORIGIN" LINK_DEPENDS ${map})

  install(TARGETS ${target} EXPORT farheap)
  install(DIRECTORY ${name}/include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/farheap/${name})
  configure_file(layer.pc.in ${target}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${target}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

add_interface_library(shmem "OpenSHMEM 1.5 on farheap"
  access.cpp collectives.cpp exports.cpp locks.cpp program_digest.cpp set_up.cpp statics.cpp waits.cpp)
add_interface_library(nvshmem "NVSHMEM's interface on farheap"
  bootstrap.cpp gpu_state.cpp memory.cpp modules.cpp set_up.cpp shared_team.cpp teams.cpp)
add_interface_library(nccl "NCCL's interface on farheap"
  collective_calls.cpp communicator.cpp communicator_calls.cpp elements.cpp errors.cpp group.cpp handles.cpp launch.cpp
  premultipliers.cpp unsupported.cpp)

function(add_compiler_wrapper name language compiler compiler_variable)
  file(RELATIVE_PATH bin_to_prefix ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_PREFIX})
  configure_file(shmem/compiler-wrapper.in ${name} @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/${name} TYPE BIN)
endfunction()

add_compiler_wrapper(farheap-oshcc C cc FARHEAP_CC)
add_compiler_wrapper(farheap-oshc++ C++ c++ FARHEAP_CXX)
install(PROGRAMS shmem/farheap-oshrun TYPE BIN)
