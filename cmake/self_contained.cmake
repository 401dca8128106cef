# The last steps of installing the wheel or the tarball. They are the component `libraries`, which an ordinary
# installation leaves out.
pkg_get_variable(ucx_libdir ucx libdir)
pkg_get_variable(libfabric_libdir libfabric libdir)
set(compiled_in ${CLI11_CONFIG} ${nlohmann_json_CONFIG})

if(NOT FARHEAP_WHEEL)
  set(only_on_request EXCLUDE_FROM_ALL)
endif()
set(arguments ${ucx_libdir} ${libfabric_libdir} ${compiled_in})
list(JOIN arguments "\" \"" arguments)
install(CODE "
  execute_process(COMMAND \"${CMAKE_CURRENT_LIST_DIR}/carry-libraries\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\"
    \"${arguments}\" COMMAND_ERROR_IS_FATAL ANY)"
  COMPONENT libraries ${only_on_request})
if(FARHEAP_KERNELS) # farheap-bench has the CUDA runtime in it
  install(FILES ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/EULA.txt DESTINATION share/farheap/licenses/cuda OPTIONAL
    COMPONENT libraries ${only_on_request})
endif()

# A wheel cannot hold links. The file gets the name that the loader asks for, and a script leads the linker to it.
if(FARHEAP_WHEEL)
  foreach(library farheap farheap-nccl farheap-nvshmem farheap-shmem)
    get_target_property(abi ${library} SOVERSION)
    set_target_properties(${library} PROPERTIES VERSION ${abi})
    install(CODE "
      set(link \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/lib${library}.so\")
      file(REMOVE \"\${link}\")
      file(WRITE \"\${link}\" \"INPUT(lib${library}.so.${abi})\\n\")"
      COMPONENT libraries)
  endforeach()
endif()
