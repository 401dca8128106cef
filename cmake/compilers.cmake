# Language standards, warnings, sanitizers and the optional CUDA compiler.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

# GCC 12 reports overlaps and overflows that are not there inside std::string; hence the last two.
set(warnings -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND warnings -Wno-restrict -Wno-stringop-overflow)
endif()
if(FARHEAP_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
add_link_options(LINKER:--as-needed)

if(FARHEAP_SANITIZE)
  set(sanitizers -fsanitize=${FARHEAP_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers}>")
  add_link_options(-fsanitize=${FARHEAP_SANITIZE})
endif()

set(FARHEAP_KERNELS OFF)
if(FARHEAP_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(FARHEAP_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Machine code for Hopper, and PTX that the driver compiles for any other GPU since Turing.
    set(CMAKE_CUDA_ARCHITECTURES 75-virtual 90-real)
  endif()
  enable_language(CUDA)
  # The public headers promise C++17, and every kernel here holds them to it.
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_STANDARD_REQUIRED ON)
  if(FARHEAP_WERROR)
    add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
  endif()
  set(FARHEAP_KERNELS ON)
else()
  message(STATUS "No CUDA Toolkit: the example, the benchmark and the tests will use host memory only")
endif()

# Compiles KERNELS to an image for the driver, and gives its path to SOURCE as FARHEAP_IMAGE.
function(compile_image kernels source)
  if(NOT FARHEAP_KERNELS)
    return()
  endif()
  cmake_path(GET kernels STEM name)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin)
  set(targets)
  foreach(target IN LISTS CMAKE_CUDA_ARCHITECTURES)
    if(target MATCHES "^([0-9]+[a-z]?)(-real|-virtual)?$")
      set(number ${CMAKE_MATCH_1})
      if(NOT CMAKE_MATCH_2 STREQUAL -real)
        list(APPEND targets -gencode=arch=compute_${number},code=compute_${number})
      endif()
      if(NOT CMAKE_MATCH_2 STREQUAL -virtual)
        list(APPEND targets -gencode=arch=compute_${number},code=sm_${number})
      endif()
    else()
      list(APPEND targets -arch=${target})
    endif()
  endforeach()
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND targets -ccbin=${CMAKE_CUDA_HOST_COMPILER})
  endif()
  add_custom_command(
    OUTPUT ${image}
    COMMAND ${CMAKE_CUDA_COMPILER} -fatbin -std=c++17 ${targets} -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/client/include
      -I${PROJECT_SOURCE_DIR}/proto/include -MD -MF ${image}.d ${CMAKE_CURRENT_SOURCE_DIR}/${kernels} -o ${image}
    DEPFILE ${image}.d
    VERBATIM)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS FARHEAP_IMAGE="${image}")
endfunction()

# Most of a source's build time goes into headers and their templates, so this has TARGET compile several as one.
function(compile_in_batches target)
  if(NOT CMAKE_UNITY_BUILD) # which has its own size of batch
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
  endif()
endfunction()

# Applies FARHEAP_QUICK_KERNELS to the targets that this folder and those below it go on to make.
macro(allow_quick_kernels)
  if(FARHEAP_QUICK_KERNELS AND FARHEAP_KERNELS AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.9)
    add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--Ofast-compile=max>)
  endif()
endmacro()
