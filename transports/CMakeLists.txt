# Both libraries are loaded at run time, so only their headers are needed.
pkg_check_modules(UCX REQUIRED ucx>=1.13)
pkg_check_modules(LIBFABRIC REQUIRED libfabric>=1.17)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
include_directories(SYSTEM ${UCX_INCLUDE_DIRS} ${LIBFABRIC_INCLUDE_DIRS})

add_library(farheap_transports STATIC)
target_link_libraries(farheap_transports PUBLIC farheap_common OpenSSL::Crypto)

# Each folder includes only those before it in this list.
begin_layers(farheap_transports FOLDERS common LINKS farheap_common OpenSSL::Crypto)
add_layer(farheap_transports .)
add_layer(farheap_transports libfabric)
add_layer(farheap_transports ucx)
add_layer(farheap_transports sealed)
add_layer(farheap_transports striped)
add_layer(farheap_transports factory)
