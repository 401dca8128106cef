# Both libraries are loaded at run time, so only their headers are needed.
pkg_check_modules(UCX REQUIRED ucx>=1.13)
pkg_check_modules(LIBFABRIC REQUIRED libfabric>=1.17)

add_library(farheap_transports STATIC
  striped/io_thread.cpp
  striped/striped_transport.cpp
  buffer_pool.cpp
  libfabric/domain.cpp
  libfabric/libfabric_transport.cpp
  libfabric/provider.cpp
  shared_library.cpp
  transport.cpp
  ucx/data_ports.cpp
  ucx/ucx_context.cpp
  ucx/ucx_transport.cpp)
target_include_directories(farheap_transports SYSTEM PRIVATE ${UCX_INCLUDE_DIRS} ${LIBFABRIC_INCLUDE_DIRS})
target_link_libraries(farheap_transports PUBLIC farheap_common)
