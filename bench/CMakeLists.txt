# Beside mlxcel-compile, which the engine runs when it has no plan.
add_executable(verify-cost VerifyCost.cpp)
target_link_libraries(verify-cost PRIVATE mlxcel-engine)
add_executable(draft-overhead DraftOverhead.cpp)
target_link_libraries(draft-overhead PRIVATE mlxcel-engine)
target_compile_definitions(draft-overhead PRIVATE
                           MLXCEL_EDITED_CODE="${CMAKE_CURRENT_SOURCE_DIR}/edited_code.txt")
add_executable(encode-image EncodeImage.cpp)
target_link_libraries(encode-image PRIVATE mlxcel-engine)
add_executable(match-cpu MatchCpu.cpp)
target_link_libraries(match-cpu PRIVATE mlxcel-engine)

find_package(benchmark QUIET)
if(MLXCEL_COMPILER AND benchmark_FOUND)
  add_executable(kernel-bench Kernels.cpp)
  target_link_libraries(kernel-bench PRIVATE mlxcel-reference mlxcel-codegen mlxcel-toolchain
                                             mlxcel-engine benchmark::benchmark)
endif()
