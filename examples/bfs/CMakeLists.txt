include(../common/example.cmake)
add_example(farheap-bfs main.cpp edge_list.cpp graph.cpp host_search.cpp gpu_search.cu)
