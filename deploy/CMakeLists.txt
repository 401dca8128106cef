# Builds the Debian package. Files that only the package needs are in the component `system`, which an ordinary
# installation leaves out.
add_executable(farheap-describe-settings reference/describe_settings.cpp)
target_link_libraries(farheap-describe-settings PRIVATE farheap_daemon)

set(in_package COMPONENT system EXCLUDE_FROM_ALL)

# Installs what a target's program prints when it is given the remaining arguments.
function(install_output path target)
  cmake_path(GET path FILENAME name)
  cmake_path(GET path PARENT_PATH directory)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name})
  list(JOIN ARGN " " arguments)
  install(CODE "
    execute_process(COMMAND \"$<TARGET_FILE:${target}>\" ${arguments} OUTPUT_FILE \"${output}\" COMMAND_ERROR_IS_FATAL ANY)"
    ${in_package})
  install(FILES ${output} DESTINATION ${directory} ${in_package})
endfunction()

install_output(/etc/farheap/farheapd.toml farheap-describe-settings file)
install_output(share/bash-completion/completions/farheap farheap_cli completion bash)
install_output(share/fish/vendor_completions.d/farheap.fish farheap_cli completion fish)
install(FILES systemd/farheapd.service systemd/farheap-keeper.service systemd/farheap-keeper.socket
  DESTINATION lib/systemd/system ${in_package})
install(FILES debian/copyright ${PROJECT_SOURCE_DIR}/README.md TYPE DOC ${in_package})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC ${in_package})
install(DIRECTORY prometheus grafana DESTINATION ${CMAKE_INSTALL_DATADIR}/farheap ${in_package}
  FILES_MATCHING PATTERN rules.yml PATTERN farheap.json)
install(CODE "
  execute_process(COMMAND \"${CMAKE_CURRENT_SOURCE_DIR}/reference/write-man-pages\" \"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\"
    \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_MANDIR}\" COMMAND_ERROR_IS_FATAL ANY)"
  ${in_package})

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} farheap Unspecified / ${PROJECT_BINARY_DIR} farheap system /)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The farheap authors <farheap@localhost>" CACHE STRING "Who maintains the Debian package")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU memory fabric")
set(CPACK_PACKAGE_DESCRIPTION
  "farheap lets any process, or any thread of a running CUDA kernel, read and
write the GPU and host memory of other processes, on its own node or across
a cluster. This package has the daemon and its service, the command, the
libraries with their headers, and the examples.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# The transports are loaded at run time, so dpkg-shlibdeps cannot find them. The systemd unit needs `kill` from
# procps.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers (>= 1.64), libfabric1, passwd, procps")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libucx0)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
