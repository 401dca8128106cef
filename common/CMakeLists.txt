add_library(farheap_common STATIC
  cuda/copy_stream.cpp
  cuda/driver.cpp
  cuda/gpu.cpp
  cuda/memory.cpp
  environment.cpp
  failure.cpp
  mapping.cpp
  packet_socket.cpp
  text.cpp
  units.cpp)
target_include_directories(farheap_common PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(farheap_common PUBLIC FARHEAP_RELEASE="${PROJECT_VERSION}")
target_link_libraries(farheap_common PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
