# Compiles a release with conda-forge's compilers and libraries, against glibc 2.28. tools/release/build installs them.
cmake_path(SET release_folder NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build-release)
set(toolchain ${release_folder}/toolchain)

set(CMAKE_CXX_COMPILER ${toolchain}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CUDA_COMPILER ${toolchain}/bin/nvcc)
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
# Machine code serves each GPU of its major version, such as 86 and 89 for 80. The driver compiles PTX for the others:
# that of 120 for later GPUs, and that of 75 for the rest.
set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90-real 100-real 120)

# Nothing may come from the build machine's own libraries, which need its glibc.
set(CMAKE_FIND_ROOT_PATH ${toolchain} ${release_folder}/venv)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_PROGRAM_PATH ${toolchain}/bin)
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_LIBDIR} ${release_folder}/pkgconfig:${toolchain}/lib/pkgconfig)

set(CMAKE_PROJECT_farheap_INCLUDE ${CMAKE_CURRENT_LIST_DIR}/project.cmake)
