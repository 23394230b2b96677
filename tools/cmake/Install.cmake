# What `cmake --install` and the Debian package hold. The programs find each other side by side,
# so an installation may be moved.

add_custom_target(programs)
foreach(program mlxcel-run mlxcel-compile mlxcel-opt)
  if(TARGET ${program})
    add_dependencies(programs ${program})
    install(TARGETS ${program} DESTINATION bin)
  endif()
endforeach()

set(completions_bash share/bash-completion/completions/PROGRAM)
set(completions_fish share/fish/vendor_completions.d/PROGRAM.fish)
foreach(program mlxcel-run mlxcel-compile)
  if(TARGET ${program} AND NOT CMAKE_CROSSCOMPILING)
    foreach(shell bash fish)
      string(REPLACE PROGRAM ${program} script ${completions_${shell}})
      cmake_path(GET script PARENT_PATH folder)
      file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
      install(CODE "execute_process(COMMAND \"$<TARGET_FILE:${program}>\" --completions ${shell}
                    OUTPUT_FILE \"${PROJECT_BINARY_DIR}/${script}\" COMMAND_ERROR_IS_FATAL ANY)")
      install(FILES ${PROJECT_BINARY_DIR}/${script} DESTINATION ${folder})
    endforeach()
  endif()
endforeach()

install(FILES README.md DESTINATION share/doc/mlxcel)
install(DIRECTORY docs DESTINATION share/doc/mlxcel)
install(DIRECTORY models/examples/ DESTINATION share/mlxcel/models)

if(TARGET mlxcel)
  include(CMakePackageConfigHelpers)
  add_dependencies(programs mlxcel)
  # conda-forge's libstdc++ is newer than the system's, and a program can load only one.
  target_link_directories(mlxcel INTERFACE ${CMAKE_INSTALL_RPATH})
  install(TARGETS mlxcel EXPORT mlxcel LIBRARY DESTINATION lib FILE_SET HEADERS DESTINATION include)
  install(EXPORT mlxcel NAMESPACE mlxcel:: FILE mlxcelConfig.cmake DESTINATION lib/cmake/mlxcel)
  write_basic_package_version_file(mlxcelConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${PROJECT_BINARY_DIR}/mlxcelConfigVersion.cmake DESTINATION lib/cmake/mlxcel)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The mlxcel project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Graph compiler and runtime for language models")
set(CPACK_PACKAGE_DESCRIPTION "Compiles a safetensors, MLX or GGUF checkpoint to fused kernels for the CPU or an
NVIDIA GPU, and runs it from the command line or as an OpenAI-compatible server.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# CPU kernels are compiled on the user's machine, and models come over HTTPS.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "g++ | clang, ca-certificates")
include(CPack)
