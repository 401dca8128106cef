# Builds what the examples have in common, and defines how one is added.
include_guard(GLOBAL)

add_library(farheap_example STATIC ${CMAKE_CURRENT_LIST_DIR}/command_line.cpp ${CMAKE_CURRENT_LIST_DIR}/memory_choice.cpp)
target_include_directories(farheap_example PUBLIC ${CMAKE_CURRENT_LIST_DIR})
target_link_libraries(farheap_example PUBLIC farheap::farheap)
if(FARHEAP_KERNELS)
  target_sources(farheap_example PRIVATE ${CMAKE_CURRENT_LIST_DIR}/gpu.cu)
  target_compile_definitions(farheap_example PUBLIC EXAMPLE_HAS_KERNELS)
endif()

# The .cu files among the sources are left out if there is no CUDA Toolkit.
function(add_example name)
  set(sources ${ARGN})
  if(NOT FARHEAP_KERNELS)
    list(FILTER sources EXCLUDE REGEX "\\.cu$")
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE farheap_example)
  install(TARGETS ${name})
endfunction()
