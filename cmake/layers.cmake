# A layer is a folder of sources with a target of its own. It may include the layers that were added to its library
# before it, and the folders that its library names. The target farheap_layers, which every full build makes, fails
# on any other include.

# The layers of LIBRARY may include FOLDERS..., each with all the folders beneath it. All of them link LINKS.
function(begin_layers library)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LINKS")
  list(TRANSFORM arg_FOLDERS APPEND "/.*")
  set_target_properties(${library} PROPERTIES LAYER_INCLUDES "${arg_FOLDERS}" LAYER_LINKS "${arg_LINKS}")
endfunction()

# Compiles the sources in FOLDER into LIBRARY. The folder's target is named after its path, as in
# farheap_daemon_proxy_link, and it alone links the further arguments.
function(add_layer library folder)
  cmake_path(ABSOLUTE_PATH folder NORMALIZE OUTPUT_VARIABLE directory)
  string(REGEX REPLACE "/$" "" directory ${directory})
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${directory})
  get_target_property(includes ${library} LAYER_INCLUDES)
  string(REGEX REPLACE ".*/include/" "" prefix ${path}) # how an #include names the folder
  list(APPEND includes "${prefix}/[^/]*")
  set_target_properties(${library} PROPERTIES LAYER_INCLUDES "${includes}")
  list(JOIN includes "|" pattern)
  set_property(GLOBAL APPEND_STRING PROPERTY FARHEAP_LAYERS "${path} ${pattern}\n")

  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  string(REPLACE / _ target farheap_${path})
  target_link_libraries(${library} PRIVATE ${ARGN})
  if(target STREQUAL library)
    # The library is named after this folder, so it is the folder's target.
    target_sources(${library} PRIVATE ${sources})
  elseif(CMAKE_UNITY_BUILD OR NOT sources)
    # The linters' and sanitizers' builds are quicker the fewer units they have, so their batches span folders.
    add_library(${target} INTERFACE)
    target_sources(${library} PRIVATE ${sources})
  else()
    add_library(${target} OBJECT ${sources})
    compile_in_batches(${target})
    get_target_property(links ${library} LAYER_LINKS)
    target_link_libraries(${target} PRIVATE ${links} ${ARGN})
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${target}>)
  endif()
endfunction()

# Lets FOLDER, which has no target of its own, include only itself and the further folders. All are given from the root
# of the sources.
function(restrict_includes folder)
  set(includes ${folder} ${ARGN})
  list(TRANSFORM includes APPEND "/[^/]*")
  list(JOIN includes "|" pattern)
  set_property(GLOBAL APPEND_STRING PROPERTY FARHEAP_LAYERS "${folder} ${pattern}\n")
endfunction()

# Makes the target farheap_layers, once all layers have been added.
function(check_layers)
  get_property(layers GLOBAL PROPERTY FARHEAP_LAYERS)
  file(WRITE ${PROJECT_BINARY_DIR}/layers.txt "${layers}")
  add_custom_target(farheap_layers ALL
    COMMAND ${CMAKE_COMMAND} -DLAYERS=${PROJECT_BINARY_DIR}/layers.txt -P ${PROJECT_SOURCE_DIR}/cmake/check_layers.cmake
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    VERBATIM)
endfunction()
