include(../common/example.cmake)
add_example(farheap-jacobi main.cpp host_solver.cpp gpu_solver.cu)
