find_package(benchmark QUIET)
if(NOT MLXCEL_COMPILER OR NOT benchmark_FOUND)
  return()
endif()

add_executable(cpu-bench Kernels.cpp)
target_link_libraries(cpu-bench PRIVATE mlxcel-reference mlxcel-codegen mlxcel-toolchain mlxcel-cpu
                                        benchmark::benchmark)
