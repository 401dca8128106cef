# CPack's settings for the Debian package of a release. It carries its libraries, so one package serves every system.
list(GET CPACK_INSTALL_CMAKE_PROJECTS 0 tree)
list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${tree} farheap libraries /)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS OFF)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS OFF)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers (>= 1.64), libc6 (>= 2.28), libgcc-s1, libstdc++6, passwd, procps")
unset(CPACK_DEBIAN_PACKAGE_RECOMMENDS)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
