# What a release adds to farheap's own CMake files. toolchain.cmake has it read after `project`.
set(release_sources ${CMAKE_CURRENT_LIST_DIR})

include_directories(SYSTEM ${release_sources}/include ${toolchain}/include)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include ${release_sources}/include/old_glibc.hpp>")
link_directories(${toolchain}/lib)
add_link_options(LINKER:-rpath-link,${toolchain}/lib)
# glibc 2.34 merged these into libc. libstdc++ refers to the last one weakly, which the linker does not count as a need.
foreach(language CXX CUDA)
  set(CMAKE_${language}_STANDARD_LIBRARIES "-ldl -lrt -Wl,--push-state,--no-as-needed -lpthread -Wl,--pop-state")
endforeach()

# The libstdc++ of the oldest systems is too old for C++20. The libraries share their process with other code, so each
# gets a hidden copy of the parts that it uses. The daemon needs a shared one, for gRPC: see cxx_runtime.py.
set(is_daemon "$<IN_LIST:$<TARGET_PROPERTY:NAME>,farheapd;farheap-describe-settings>")
add_link_options("$<$<NOT:${is_daemon}>:-static-libstdc++>" LINKER:--exclude-libs,ALL LINKER:--gc-sections
  LINKER:-z,relro LINKER:-z,noexecstack)

set(CPACK_PROJECT_CONFIG_FILE ${release_sources}/package.cmake)

# This follows cmake/carry-libraries, in the same component.
function(install_portable_step)
  install(CODE "
    execute_process(COMMAND \"${release_folder}/venv/bin/python\" -m tools.release.portable
      \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" \"${toolchain}\"
      WORKING_DIRECTORY \"${PROJECT_SOURCE_DIR}\" COMMAND_ERROR_IS_FATAL ANY)"
    COMPONENT libraries ${only_on_request})
endfunction()
cmake_language(DEFER CALL install_portable_step)
