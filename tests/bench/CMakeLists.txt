find_package(Python3 3.10)
if(Python3_FOUND)
  add_test(NAME bench-scripts COMMAND Python3::Interpreter -B -m unittest tests.bench.test_scripts
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
