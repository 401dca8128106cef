restrict_includes(common)
restrict_includes(common/cuda common)

add_library(farheap_common STATIC
  cuda/copy_stream.cpp
  cuda/driver.cpp
  cuda/gpu.cpp
  cuda/kernels.cpp
  cuda/memory.cpp
  cuda/mps.cpp
  environment.cpp
  failure.cpp
  keeper_socket.cpp
  mapping.cpp
  auto_started_daemons.cpp
  packet_socket.cpp
  text.cpp
  units.cpp)
target_include_directories(farheap_common PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(farheap_common PUBLIC FARHEAP_RELEASE="${PROJECT_VERSION}")
target_compile_definitions(farheap_common PRIVATE FARHEAP_TOOLKIT="${CMAKE_CUDA_COMPILER_VERSION}")
target_link_libraries(farheap_common PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# Apart from the rest, since libfarheap does not link OpenSSL.
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
add_library(farheap_authority STATIC authority.cpp)
target_link_libraries(farheap_authority PUBLIC farheap_common OpenSSL::Crypto)
