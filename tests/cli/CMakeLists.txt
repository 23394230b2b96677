if(NOT MLXCEL_COMPILER)
  return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(venv ${PROJECT_BINARY_DIR}/cli-venv)
add_test(NAME cli-environment COMMAND ${PROJECT_SOURCE_DIR}/tools/setup/python-environment ${venv}
                                      ${CMAKE_CURRENT_SOURCE_DIR}/requirements.txt)
set_tests_properties(cli-environment PROPERTIES FIXTURES_SETUP cli ENVIRONMENT PYTHON=${Python3_EXECUTABLE})

add_test(NAME cli-tests COMMAND ${venv}/bin/python -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
# With any GPU hidden, so that every host tests the same device.
set_tests_properties(cli-tests PROPERTIES FIXTURES_REQUIRED cli ENVIRONMENT
  "MLXCEL_RUN=$<TARGET_FILE:mlxcel-run>;MLXCEL_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache;CUDA_VISIBLE_DEVICES=-1")
