add_library(mlxcel-fuzz-targets STATIC Targets.cpp)
target_link_libraries(mlxcel-fuzz-targets PUBLIC mlxcel-text mlxcel-bundle)

add_executable(fuzz-tests MutationTest.cpp)
target_link_libraries(fuzz-tests PRIVATE mlxcel-fuzz-targets GTest::gtest_main)
set_target_properties(fuzz-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME fuzz-tests COMMAND fuzz-tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# Compiled in every build, so that it cannot rot, but linked only where libFuzzer is wanted.
add_library(mlxcel-fuzz-main OBJECT Fuzzer.cpp)
target_link_libraries(mlxcel-fuzz-main PUBLIC mlxcel-fuzz-targets)
if(MLXCEL_FUZZ)
  add_executable(mlxcel-fuzz)
  target_link_libraries(mlxcel-fuzz PRIVATE mlxcel-fuzz-main -fsanitize=fuzzer)
endif()
