# The extension module farheap._core, and a package around it that imports from the build tree's python/.
set(sources src/baseline.cpp src/calls.cpp src/collective.cpp src/endpoint.cpp src/gpu.cpp src/job.cpp src/module.cpp
  src/operand.cpp src/operations.cpp src/team.cpp src/tensor.cpp)

find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT Python_FOUND OR NOT nanobind_DIR)
  set(lack "No Python 3.10 or later with its headers and nanobind")
  if(NOT FARHEAP_PYTHON STREQUAL "AUTO")
    message(FATAL_ERROR "${lack}: name one with -DPython_EXECUTABLE, or set -DFARHEAP_PYTHON=OFF")
  endif()
  message(STATUS "${lack}: the Python package is left out")
  return()
endif()
find_package(nanobind CONFIG REQUIRED)

# A put costs little more than the call itself, so this is compiled for speed rather than nanobind's default of size.
nanobind_add_module(farheap_python NOMINSIZE STABLE_ABI NB_DOMAIN farheap NB_SUPPRESS_WARNINGS ${sources})
get_target_property(nanobind_library farheap_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w PUBLIC -fno-plt)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD OFF)
target_link_libraries(farheap_python PRIVATE farheap::farheap farheap_common)

set(package ${PROJECT_BINARY_DIR}/python/farheap)
set_target_properties(farheap_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")

if(FARHEAP_WHEEL)
  target_link_options(farheap_python PRIVATE LINKER:--disable-new-dtags) # its own library, whatever LD_LIBRARY_PATH has
  install(TARGETS farheap_python LIBRARY DESTINATION .)
  file(GLOB notice ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  file(READ ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h header)
  string(REGEX REPLACE "\\*/.*" "*/\n" header "${header}") # nanobind's hash map has its notice only there
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/LICENSE.robin_map "${header}")
  install(FILES ${notice} ${CMAKE_CURRENT_BINARY_DIR}/LICENSE.robin_map DESTINATION share/farheap/licenses/nanobind)
  return()
endif()

# Links each file under FROM that matches a pattern to its place under INTO, so that an edit needs no build.
function(mirror from into)
  list(TRANSFORM ARGN PREPEND ${from}/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${from} ${patterns})
  foreach(name IN LISTS names)
    cmake_path(GET name PARENT_PATH folder)
    file(MAKE_DIRECTORY ${into}/${folder})
    file(CREATE_LINK ${from}/${name} ${into}/${name} SYMBOLIC)
  endforeach()
endfunction()

file(GLOB former_links ${package}/*)
list(FILTER former_links EXCLUDE REGEX "\\.so$")
file(REMOVE_RECURSE ${former_links} ${package}/include)
mirror(${CMAKE_CURRENT_SOURCE_DIR}/farheap ${package} *.py *.pyi py.typed)
mirror(${CMAKE_CURRENT_SOURCE_DIR}/_farheap_backend ${package}/../_farheap_backend *.py)
# PyTorch finds the backend through this, as it does through a wheel's entry point.
file(WRITE ${package}.dist-info/METADATA "Metadata-Version: 2.1\nName: farheap\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${package}.dist-info/entry_points.txt "[torch.backends]\nfarheap = _farheap_backend:register\n")
foreach(folder client proto)
  mirror(${PROJECT_SOURCE_DIR}/${folder}/include ${package}/include *)
endforeach()
foreach(layer nccl nvshmem shmem)
  mirror(${PROJECT_SOURCE_DIR}/client/compat/${layer}/include ${package}/include/farheap/${layer} *)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
export(EXPORT farheap NAMESPACE farheap:: FILE ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cmake/farheap/farheap-config.cmake)
file(COPY ${PROJECT_BINARY_DIR}/client/farheap-config-version.cmake
  DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cmake/farheap)
