find_package(Python3 REQUIRED)
if(TARGET mlxcel-compile AND NOT CMAKE_CROSSCOMPILING AND NOT MLXCEL_FUZZ)
  add_test(NAME install-tests COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_install.py)
  set_property(TEST install-tests PROPERTY ENVIRONMENT MLXCEL_BUILD=${PROJECT_BINARY_DIR}
               CMAKE=${CMAKE_COMMAND} CMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
endif()

add_test(NAME setup-tests COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_setup.py)
set_property(TEST setup-tests PROPERTY ENVIRONMENT CMAKE=${CMAKE_COMMAND})

# Built here too, so that the linters see it.
add_library(embedding-example OBJECT ${PROJECT_SOURCE_DIR}/docs/embedding/Ask.cpp)
target_link_libraries(embedding-example PRIVATE mlxcel)
