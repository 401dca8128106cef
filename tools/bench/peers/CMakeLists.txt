# farheap's sides of the comparison. The peers' sides are built when it runs, against the packages that it finds.
add_executable(farheap-compare-bare bare_work.cpp)
target_link_libraries(farheap-compare-bare PRIVATE farheap_transports)
add_executable(farheap-compare-growth growth_work.cpp)
target_link_libraries(farheap-compare-growth PRIVATE farheap::farheap farheap_common)
add_executable(farheap-compare-shmem shmem_work.cpp)
target_link_libraries(farheap-compare-shmem PRIVATE farheap::shmem)
if(FARHEAP_KERNELS)
  add_executable(farheap-compare-nvshmem nvshmem_work.cu)
  target_link_libraries(farheap-compare-nvshmem PRIVATE farheap::nvshmem)
  # NVSHMEM needs it, so its programs are built this way.
  set_target_properties(farheap-compare-nvshmem PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
endif()
add_subdirectory(sweep)
