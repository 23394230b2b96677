find_package(Python3 3.10)
if(Python3_FOUND)
  add_test(NAME bench-scripts COMMAND Python3::Interpreter -B -m unittest tests.bench.test_scripts
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

if(Python3_FOUND AND MLXCEL_COMPILER AND NOT CMAKE_CROSSCOMPILING)
  set(venv ${PROJECT_BINARY_DIR}/bench-venv)
  add_test(NAME bench-environment COMMAND ${PROJECT_SOURCE_DIR}/tools/setup/python-environment ${venv}
                                          ${PROJECT_SOURCE_DIR}/bench/requirements.txt)
  set_tests_properties(bench-environment PROPERTIES FIXTURES_SETUP bench
                       ENVIRONMENT PYTHON=${Python3_EXECUTABLE})
  add_test(NAME bench-random-model COMMAND ${venv}/bin/python -B -m unittest tests.bench.test_random_model
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(bench-random-model PROPERTIES FIXTURES_REQUIRED bench ENVIRONMENT
    "MLXCEL_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};MLXCEL_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache")
endif()
