# Makes each of pytest's files a test of CTest's, so that the two runners share the cores and one result.
find_package(Python REQUIRED COMPONENTS Interpreter)

# They are long, so they start first. pytest ends with 5 if a file skips itself.
function(add_pytest name path)
  add_test(NAME ${name} COMMAND Python::Interpreter -m pytest ${path} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES COST 1000 SKIP_RETURN_CODE 5 TIMEOUT 1800 ${ARGN})
endfunction()

add_pytest(Wheel tests/install)
add_pytest(Comparison tests/tools/bench ENVIRONMENT FARHEAP_TEST_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE "test_([^/]*)\\.py$" "\\1" name ${file})
  add_pytest(Python.${name} tests/client/python/${file} ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endforeach()
