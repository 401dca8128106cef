# A script, run in the root of the sources, that fails if a layer includes a header which it may not. Each line of the
# file LAYERS has a folder, and then a regular expression that matches the headers which that folder may include.
cmake_minimum_required(VERSION 3.25)

file(STRINGS ${LAYERS} layers)
foreach(layer IN LISTS layers)
  string(REGEX MATCH "^([^ ]+) (.+)$" layer "${layer}")
  set(folder ${CMAKE_MATCH_1})
  set(allowed "^(${CMAKE_MATCH_2})$")
  file(GLOB files RELATIVE ${CMAKE_SOURCE_DIR} ${folder}/*.c* ${folder}/*.h*)
  foreach(file IN LISTS files)
    file(STRINGS ${file} headers REGEX "^#include \"")
    list(TRANSFORM headers REPLACE "^#include \"([^\"]+)\".*" "\\1")
    list(FILTER headers EXCLUDE REGEX "${allowed}")
    foreach(header IN LISTS headers)
      message(SEND_ERROR "${file} includes ${header}, which is not in a layer beneath ${folder}; "
        "move what both need into the lower of the two")
    endforeach()
  endforeach()
endforeach()
