# A stand-in for libcuda.so.1 that presents a node of several GPUs, and the tests that run on it.
file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(farheap_stand_in SHARED ${sources})
target_link_libraries(farheap_stand_in PRIVATE farheap_common farheap_proto nlohmann_json::nlohmann_json)
target_include_directories(farheap_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/client/include)
target_link_options(farheap_stand_in PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
set_target_properties(farheap_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stand-in)
build_quickly(farheap_stand_in)

# It links the stand-in, so that the library finds no other driver, even on a machine that has one.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(farheap-stand-in-checks ${sources})
target_link_libraries(farheap-stand-in-checks PRIVATE farheap_harness farheap_stand_in farheap::nvshmem)
build_quickly(farheap-stand-in-checks)
gtest_discover_tests(farheap-stand-in-checks NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 600)

# The ordinary GPU tests, with each rank on a GPU of its own. The stand-in cannot run the tests' own kernels, or those
# of collectives. In a build without kernels, collectives copy instead.
if(FARHEAP_KERNELS)
  set(unfit On/Collectives.* On/Examples.* On/*Kernel*.* On/Property.* *.TakesTheResultOfEveryCollective/*)
  list(JOIN unfit : unfit)
endif()
foreach(fabric direct one_way ucx_rma)
  add_test(NAME OnEightGpus.${fabric} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR} nvswitch
    ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/farheap-tests --gtest_filter=*/${fabric}_gpu-${unfit})
  set_tests_properties(OnEightGpus.${fabric} PROPERTIES ENVIRONMENT FARHEAP_TESTS_NEED_GPU=1 TIMEOUT 600)
endforeach()

# It borrows the fixtures of the Python tests.
if(TARGET farheap_python)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME OnPcieIslands.Python WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run
    ${PROJECT_BINARY_DIR} pcie_islands ${Python_EXECUTABLE} -m pytest -p conftest tests/stand_in/test_python.py)
  set_tests_properties(OnPcieIslands.Python PROPERTIES TIMEOUT 600 ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/client/python;FARHEAP_GPU_PEERS=all")
endif()
