if(NOT MLXCEL_COMPILER OR MLXCEL_FUZZ)
  return()
endif()

# The package as a wheel lays it out, made of links, so that an edit needs no build.
set(package ${PROJECT_BINARY_DIR}/python/mlxcel)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/mlxcel/*.py)
foreach(original ${modules} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET original FILENAME name)
  file(CREATE_LINK ${original} ${package}/${name} SYMBOLIC)
endforeach()

add_test(NAME python-tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
         COMMAND ${PROJECT_BINARY_DIR}/server-venv/bin/python -B -m pytest -q -p no:cacheprovider tests/python)
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python MLXCEL_RUN=$<TARGET_FILE:mlxcel-run>
                MLXCEL_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache CUDA_VISIBLE_DEVICES=-1)
set_tests_properties(python-tests PROPERTIES FIXTURES_REQUIRED client ENVIRONMENT "${environment}")
