find_package(Python3 REQUIRED)
add_test(NAME source-tests COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_sources.py)
