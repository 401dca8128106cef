cmake_minimum_required(VERSION 3.25)
project(farheap VERSION 0.1.0 DESCRIPTION "A GPU memory fabric" LANGUAGES CXX)

option(FARHEAP_CUDA "Build the kernels of the example, benchmark and tests if the CUDA Toolkit is found" ON)
option(FARHEAP_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FARHEAP_WERROR "Treat warnings as errors" OFF)
set(FARHEAP_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/compilers.cmake)
find_package(CLI11 REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(transports)
add_subdirectory(daemon)
