if(CMAKE_CROSSCOMPILING)
  return()
endif()

find_package(Python3 REQUIRED)
add_test(NAME released-tests COMMAND Python3::Interpreter -B -m unittest -v tests.released.test_released
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_property(TEST released-tests PROPERTY ENVIRONMENT MLXCEL_RUN=$<TARGET_FILE:mlxcel-run>
             MLXCEL_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache)
