# A user's project, which `check` fills with the programs in the docs.
cmake_minimum_required(VERSION 3.25)
project(listings LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
find_package(farheap 0.1 REQUIRED)

file(GLOB listings listing*.cpp)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 90-virtual)
  enable_language(CUDA)
  file(GLOB listings listing*.cpp listing*.cu)
endif()

foreach(listing IN LISTS listings)
  get_filename_component(name ${listing} NAME_WE)
  add_executable(${name} ${listing})
  target_link_libraries(${name} PRIVATE farheap::farheap farheap::shmem farheap::nvshmem)
endforeach()
