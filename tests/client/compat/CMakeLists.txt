# The programs that programs_test.cpp runs as jobs.
enable_language(C)

set(shmem_sources
  shmem/atomics_test.cpp shmem/collectives_test.cpp shmem/main.cpp shmem/set_up_test.cpp shmem/transfers_test.cpp
  shmem/waits_test.cpp)
add_executable(farheap-shmem-tests ${shmem_sources} shmem/generics.c)
target_link_libraries(farheap-shmem-tests PRIVATE farheap::shmem GTest::gtest)
target_compile_options(farheap-shmem-tests PRIVATE -O0 $<$<COMPILE_LANGUAGE:C>:-std=c11 -Wall -Wextra -pedantic -Werror>)

add_executable(farheap-shmem-failure-cases shmem/failure_cases.cpp)
target_link_libraries(farheap-shmem-failure-cases PRIVATE farheap::shmem farheap::farheap ${CMAKE_DL_LIBS})

foreach(build plain stripped swapped)
  add_executable(farheap-shmem-${build} shmem/variables.c)
  target_link_libraries(farheap-shmem-${build} PRIVATE farheap::shmem)
  target_link_options(farheap-shmem-${build} PRIVATE LINKER:--build-id=none)
endforeach()
target_compile_definitions(farheap-shmem-swapped PRIVATE SWAPPED)
add_custom_command(TARGET farheap-shmem-stripped POST_BUILD COMMAND ${CMAKE_STRIP} $<TARGET_FILE:farheap-shmem-stripped>)

add_executable(farheap-nvshmem-starts nvshmem/starts.cpp)
target_link_libraries(farheap-nvshmem-starts PRIVATE farheap::nvshmem farheap::shmem)

# MPI leaks, so it is left out under the sanitizers.
pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c)
pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)
foreach(mpi openmpi mpich)
  if(${mpi}_FOUND AND NOT FARHEAP_SANITIZE)
    add_executable(farheap-nvshmem-starts-${mpi} nvshmem/starts.cpp)
    target_link_libraries(farheap-nvshmem-starts-${mpi} PRIVATE farheap::nvshmem farheap::shmem PkgConfig::${mpi})
    target_compile_definitions(farheap-nvshmem-starts-${mpi} PRIVATE WITH_MPI OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  endif()
endforeach()

if(FARHEAP_KERNELS)
  add_executable(farheap-nvshmem-tests
    nvshmem/collectives_test.cu nvshmem/managed_test.cu nvshmem/set_up_test.cu nvshmem/transfers_test.cu
    nvshmem/words_test.cu)
  target_link_libraries(farheap-nvshmem-tests PRIVATE farheap::nvshmem GTest::gtest ${CMAKE_DL_LIBS})
  target_compile_options(farheap-nvshmem-tests PRIVATE -Xcompiler=-O0)
  # Without it, each kernel gets its own copy of every function that it calls, which takes five times as long.
  set_target_properties(farheap-nvshmem-tests PROPERTIES CUDA_SEPARABLE_COMPILATION ON)

  add_executable(farheap-nvshmem-failure-cases nvshmem/failure_cases.cu)
  add_library(farheap-test-whole MODULE nvshmem/hello.cu)
  add_library(farheap-test-separate MODULE nvshmem/hello.cu nvshmem/own_mark.cu)
  set_target_properties(farheap-test-separate PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
  target_compile_options(farheap-test-separate PRIVATE -maxrregcount=32)
  add_library(farheap-test-module OBJECT nvshmem/hello.cu)
  set_target_properties(farheap-test-module PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 75-virtual)
  foreach(target farheap-nvshmem-failure-cases farheap-test-whole farheap-test-separate farheap-test-module)
    target_link_libraries(${target} PRIVATE farheap::nvshmem)
  endforeach()
  set(ptx ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/farheap-test-hello.ptx)
  add_custom_command(OUTPUT ${ptx} COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_OBJECTS:farheap-test-module> ${ptx}
    DEPENDS farheap-test-module $<TARGET_OBJECTS:farheap-test-module>)
  add_custom_target(farheap-test-ptx DEPENDS ${ptx})

  # Without a GPU, only the compiler can tell whether the kernel of hello.cu would start.
  add_test(NAME Nvshmem.AKernelWithABarrierHasAtMost64Registers WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${CMAKE_CUDA_COMPILER} -std=c++17 -arch=sm_90 -cubin --resource-usage -o /dev/null
      -I. -Iclient/include -Iproto/include -Iclient/compat/nvshmem/include tests/client/compat/nvshmem/hello.cu)
  set_tests_properties(Nvshmem.AKernelWithABarrierHasAtMost64Registers PROPERTIES
    PASS_REGULAR_EXPRESSION "Used ([1-5][0-9]|6[0-4]) registers")
endif()

get_directory_property(programs BUILDSYSTEM_TARGETS)
foreach(program IN LISTS programs)
  set_property(TARGET ${program} APPEND PROPERTY INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR})
endforeach()
set_property(GLOBAL PROPERTY FARHEAP_COMPAT_PROGRAMS ${programs})

add_test(NAME Shmem.EveryRoutineIsTested
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/shmem/list-untested $<TARGET_FILE:farheap-shmem> $<TARGET_FILE:farheap-shmem-tests>
    $<TARGET_FILE:farheap-shmem-failure-cases>)
