add_test_program(farheap-network-tests braid_test.cpp explain_test.cpp links_test.cpp topology_test.cpp
  transport_test.cpp)
target_link_libraries(farheap-network-tests PRIVATE farheap_topology farheap_transports)
add_dependencies(farheap-network-tests farheap-jacobi)
