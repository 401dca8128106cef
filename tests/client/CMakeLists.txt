# The library exports only its C interface, so the parts that are tested by themselves are compiled in.
set(parts bootstrap/identity.cpp bootstrap/launchers.cpp bootstrap/unique_id.cpp memory/live_allocations.cpp)
list(TRANSFORM parts PREPEND ${PROJECT_SOURCE_DIR}/client/src/)

add_test_program(farheap-client-tests
  account.cpp checking_test.cpp hooks_test.cpp identity_test.cpp launchers_test.cpp life_cycle_test.cpp
  own_cluster_test.cpp own_daemon_test.cpp surroundings_test.cpp ${parts})
add_dependencies(farheap-client-tests farheap-jacobi)
if(FARHEAP_KERNELS)
  target_sources(farheap-client-tests PRIVATE checking_kernel_test.cu)
endif()
