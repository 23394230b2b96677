mlxcel_test(server-stream-tests LINK mlxcel-server)
target_include_directories(server-stream-tests SYSTEM PRIVATE ${MLXCEL_BEAST_INCLUDE})

# The rest drive the real programs with the official `openai` and `anthropic` clients, and download SmolLM2-135M.
if(NOT MLXCEL_COMPILER)
  return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(venv ${PROJECT_BINARY_DIR}/server-venv)
add_test(NAME server-client COMMAND ${PROJECT_SOURCE_DIR}/tools/setup/python-environment ${venv}
                                    ${CMAKE_CURRENT_SOURCE_DIR}/requirements.txt)
set_tests_properties(server-client PROPERTIES FIXTURES_SETUP client ENVIRONMENT PYTHON=${Python3_EXECUTABLE})

function(server_test name program)
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${venv}/bin/python -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  # The CPU's kernels use every core.
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED client RUN_SERIAL ON
                                          ENVIRONMENT MLXCEL_RUN=$<TARGET_FILE:${program}>)
endfunction()

set(CMAKE_REQUIRED_FLAGS -fsanitize=address)
check_linker_flag(CXX -fsanitize=address MLXCEL_HAS_ASAN)
if(NOT MLXCEL_HAS_ASAN)
  server_test(server-tests mlxcel-run)
  return()
endif()

# mlxcel-run, with the code that the threads share under AddressSanitizer. These objects come before
# the libraries, so the linker leaves the plain ones out.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/server/*.cpp
     ${PROJECT_SOURCE_DIR}/runtime/engine/*.cpp)
add_executable(mlxcel-run-asan ${sources} $<TARGET_OBJECTS:mlxcel-run>)
add_dependencies(mlxcel-run-asan mlxcel-run)
target_compile_options(mlxcel-run-asan PRIVATE -O0 -fsanitize=address)
target_include_directories(mlxcel-run-asan SYSTEM PRIVATE ${MLXCEL_BEAST_INCLUDE})
target_link_libraries(mlxcel-run-asan PRIVATE $<TARGET_PROPERTY:mlxcel-run,LINK_LIBRARIES> -fsanitize=address)
set_target_properties(mlxcel-run-asan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

server_test(server-tests mlxcel-run -k "not stress")
server_test(server-stress-asan mlxcel-run-asan -k stress)
