pkg_check_modules(UCX REQUIRED IMPORTED_TARGET ucx>=1.12)

add_library(farheap_transports STATIC buffer_pool.cpp ucx/ucx_transport.cpp)
target_link_libraries(farheap_transports PUBLIC farheap_common PRIVATE PkgConfig::UCX)
