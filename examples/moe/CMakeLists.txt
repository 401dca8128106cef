include(../common/example.cmake)
add_example(farheap-moe main.cpp batch.cpp host_layer.cpp gpu_layer.cu)
