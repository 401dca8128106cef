add_library(farheap_launch STATIC)
target_link_libraries(farheap_launch PUBLIC farheap_proto)
begin_layers(farheap_launch FOLDERS common proto LINKS farheap_proto)
add_layer(farheap_launch launch)

set(libraries farheap_common nlohmann_json::nlohmann_json)
add_library(farheap_terminal STATIC)
target_link_libraries(farheap_terminal PUBLIC ${libraries})
begin_layers(farheap_terminal FOLDERS common LINKS ${libraries})
add_layer(farheap_terminal terminal)

set(libraries farheap::farheap farheap_authority farheap_launch farheap_terminal farheap_topology farheap_client_proto)
add_library(farheap_commands STATIC)
target_link_libraries(farheap_commands PUBLIC ${libraries})
begin_layers(farheap_commands FOLDERS common farheap proto topology tools/launch tools/terminal LINKS ${libraries})
add_layer(farheap_commands cli/commands)
add_layer(farheap_commands cli/doctor)

add_executable(farheap_cli cli/completion.cpp cli/main.cpp)
set_target_properties(farheap_cli PROPERTIES OUTPUT_NAME farheap)
target_link_libraries(farheap_cli PRIVATE farheap_commands CLI11::CLI11)
install(TARGETS farheap_cli)

add_subdirectory(bench)
