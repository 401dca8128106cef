find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# Runs protoc on NAME.proto and appends the sources that it writes to the list LIST.
function(generate_protocol list name)
  cmake_parse_arguments(PARSE_ARGV 2 with "GRPC" "" "")
  set(outputs ${generated}/proto/${name}.pb.cc ${generated}/proto/${name}.pb.h)
  set(flags --cpp_out=${generated})
  if(with_GRPC)
    list(APPEND outputs ${generated}/proto/${name}.grpc.pb.cc ${generated}/proto/${name}.grpc.pb.h)
    list(APPEND flags --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} ${flags} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto
    VERBATIM)
  set_source_files_properties(${outputs} PROPERTIES COMPILE_OPTIONS -w)
  set(${list} ${${list}} ${outputs} PARENT_SCOPE)
endfunction()

generate_protocol(attach_sources admin)
generate_protocol(attach_sources attach)
generate_protocol(attach_sources regions)
generate_protocol(peer_sources etcd)
generate_protocol(peer_sources keeper)
generate_protocol(peer_sources peer)
generate_protocol(peer_sources peer_service GRPC)
add_custom_target(farheap_generated_sources DEPENDS ${attach_sources} ${peer_sources}) # for the linters

# This names no Protobuf runtime: clients link the lite one, and the daemon gets the full one with gRPC.
add_library(farheap_proto STATIC ${attach_sources} daemon_connection.cpp allocation_table.cpp delivery.cpp regions.cpp)
compile_image(delivery.cu delivery.cpp)
target_include_directories(farheap_proto PUBLIC include)
target_include_directories(farheap_proto SYSTEM PUBLIC
  ${generated} $<TARGET_PROPERTY:protobuf::libprotobuf-lite,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(farheap_proto PUBLIC farheap_common)

add_library(farheap_client_proto INTERFACE)
target_link_libraries(farheap_client_proto INTERFACE farheap_proto protobuf::libprotobuf-lite)

add_library(farheap_peer_proto STATIC ${peer_sources})
target_link_libraries(farheap_peer_proto PUBLIC farheap_proto farheap_grpc protobuf::libprotobuf)

install(DIRECTORY include/ TYPE INCLUDE)
