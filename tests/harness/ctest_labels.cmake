# CTest runs this after it has discovered the tests of `program`, so that `ctest -L gpu` and `ctest -L kernels` work.
execute_process(COMMAND ${program} --list-labels OUTPUT_VARIABLE lines OUTPUT_STRIP_TRAILING_WHITESPACE)
string(REPLACE "\n" ";" lines "${lines}")
foreach(line IN LISTS lines)
  string(REPLACE " " ";" labels ${line})
  list(POP_FRONT labels test)
  set_tests_properties(${test} PROPERTIES LABELS "${labels}")
endforeach()
