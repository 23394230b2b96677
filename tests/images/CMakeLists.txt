mlxcel_test(picture-tests LINK mlxcel-engine)
if(NOT MLXCEL_COMPILER)
  return()
endif()

# These drive the real programs, with the clients that the server's tests install.
function(images_test name)
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND ${PROJECT_BINARY_DIR}/server-venv/bin/python -B -m pytest -q -p no:cacheprovider ${ARGN})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED client ENVIRONMENT
    "MLXCEL_RUN=$<TARGET_FILE:mlxcel-run>;MLXCEL_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache")
endfunction()

images_test(images-tests tests/images)
