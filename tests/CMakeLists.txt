# The program farheap-tests holds every folder here that has a *_test.cpp or *_test.cu, with all of that folder's
# sources. A new test or folder therefore needs no line in this file. Each folder also has a program of its own, such
# as farheap-tests-daemon-proxy, which is built only when it is asked for.
find_package(GTest REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(system_libfabric REQUIRED IMPORTED_TARGET libfabric)
include(GoogleTest)

# Each architecture costs minutes here, so the tests' kernels are for the last alone, and any that is newer.
if(CMAKE_CUDA_ARCHITECTURES)
  list(GET CMAKE_CUDA_ARCHITECTURES -1 architecture)
  string(REPLACE -real "" CMAKE_CUDA_ARCHITECTURES ${architecture})
endif()

allow_quick_kernels()

# For the tests' own code, a quick build is worth more than quick code.
function(build_quickly target)
  compile_in_batches(${target})
  target_compile_options(${target} PRIVATE "$<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-Og>")
endfunction()

add_executable(farheapd-chaos harness/chaos/chaos_daemon.cpp)
target_link_libraries(farheapd-chaos PRIVATE farheap_daemon)

add_library(farheap-test-any-provider MODULE transports/any_provider/any_provider.cpp)
target_link_libraries(farheap-test-any-provider PRIVATE PkgConfig::system_libfabric ${CMAKE_DL_LIBS})

file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cpp)
add_library(farheap_harness STATIC ${harness_sources})
build_quickly(farheap_harness)
target_link_libraries(farheap_harness PUBLIC
  farheap::farheap farheap_launch farheap_client_proto GTest::gtest nlohmann_json::nlohmann_json)
target_compile_definitions(farheap_harness PUBLIC FARHEAP_SOURCE="${PROJECT_SOURCE_DIR}")
add_dependencies(farheap_harness farheapd farheapd-chaos farheap_cli)

if(FARHEAP_KERNELS)
  target_compile_definitions(farheap_harness PUBLIC FARHEAP_KERNELS)
  set_source_files_properties(system/collective_kernel.cu PROPERTIES COMPILE_OPTIONS --use_fast_math)
else()
  add_test(NAME Kernels COMMAND ${CMAKE_COMMAND} -E echo "skipped: built without the CUDA Toolkit")
  set_tests_properties(Kernels PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()

add_subdirectory(client/compat)
add_subdirectory(fuzz)
add_subdirectory(stand_in)
if(TARGET farheap_python)
  add_subdirectory(client/python)
endif()

# The programs that a folder's tests start, besides the daemons and `farheap`.
get_property(programs_of_client/compat GLOBAL PROPERTY FARHEAP_COMPAT_PROGRAMS)
set(programs_of_client/bootstrap farheap-jacobi)
set(programs_of_client/gpu farheap-nvshmem-failure-cases)
set(programs_of_deploy farheap-bench farheap-describe-settings)
set(programs_of_system farheap-bench farheap-bfs farheap-jacobi farheap-moe)
set(programs_of_tools/cli farheap-bench farheap-model-server farheap-nccl)
set(programs_of_transports farheap-jacobi farheap-test-any-provider)

set(libraries_of_client/nccl farheap::nccl)

# The client library exports only its C interface, so the parts of it that are tested by themselves are compiled in.
set(parts_of_client/bootstrap bootstrap/identity.cpp bootstrap/launchers.cpp bootstrap/unique_id.cpp)
set(parts_of_client/rma gpu/copy_launch.cpp gpu/copy_queue.cpp memory/live_allocations.cpp rma/host_caller.cpp)

add_executable(farheap-tests)
gtest_discover_tests(farheap-tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
file(GENERATE OUTPUT labels.cmake CONTENT
  "set(program \"$<TARGET_FILE:farheap-tests>\")\ninclude(\"${CMAKE_CURRENT_SOURCE_DIR}/harness/ctest_labels.cmake\")\n")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/labels.cmake)

function(add_test_folder folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.cu)
  if(NOT FARHEAP_KERNELS)
    list(FILTER sources EXCLUDE REGEX "\\.cu$")
  endif()
  list(TRANSFORM parts_of_${folder} PREPEND ${PROJECT_SOURCE_DIR}/client/src/)
  list(APPEND sources ${parts_of_${folder}})
  if(NOT sources)
    return()
  endif()

  string(REPLACE / _ objects farheap_tests_${folder})
  add_library(${objects} OBJECT ${sources})
  build_quickly(${objects})
  target_link_libraries(${objects} PUBLIC farheap_harness farheap_commands farheap_daemon OpenSSL::Crypto)
  target_link_libraries(${objects} PUBLIC ${libraries_of_${folder}})
  target_include_directories(${objects} SYSTEM PRIVATE ${system_libfabric_INCLUDE_DIRS})

  string(REPLACE / - program farheap-tests-${folder})
  add_executable(${program} EXCLUDE_FROM_ALL)
  foreach(target farheap-tests ${program})
    target_link_libraries(${target} PRIVATE ${objects})
    foreach(needed IN LISTS programs_of_${folder})
      if(TARGET ${needed})
        add_dependencies(${target} ${needed})
      endif()
    endforeach()
  endforeach()
endfunction()

# The fuzzers, the tests on the stand-in and those under client/compat/ are programs of their own.
file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp *_test.cu)
list(TRANSFORM folders REPLACE "/[^/]*$" "")
list(REMOVE_DUPLICATES folders)
list(FILTER folders EXCLUDE REGEX "^(fuzz$|stand_in$|client/compat/)")
foreach(folder IN LISTS folders)
  add_test_folder(${folder})
endforeach()

if(NOT FARHEAP_SANITIZE)
  add_test(NAME Install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check ${PROJECT_BINARY_DIR}
    $<$<BOOL:${FARHEAP_KERNELS}>:${CMAKE_CUDA_COMPILER}>)
endif()
