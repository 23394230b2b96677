add_subdirectory(worker)
if(NOT MLXCEL_CUDA_INCLUDE)
  return()
endif()
# As it stands, this runs on the machine's GPU and skips what needs one when there is none.
mlxcel_test(cuda-tests LINK mlxcel-cuda mlxcel-kernels)
target_include_directories(cuda-tests SYSTEM PRIVATE ${MLXCEL_CUDA_HEADERS})

add_library(cuda-test-host-kernel MODULE kernel/HostKernel.cpp)
set_target_properties(cuda-test-host-kernel PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_definitions(cuda-tests PRIVATE MLXCEL_HOST_KERNEL="$<TARGET_FILE_NAME:cuda-test-host-kernel>")

add_dependencies(cuda-tests mlxcel-emulator cuda-test-host-kernel)
add_test(NAME cuda-tests-emulated COMMAND cuda-tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(cuda-tests-emulated PROPERTIES ENVIRONMENT
  "MLXCEL_CUDA_LIBRARY=$<TARGET_FILE:mlxcel-emulator>;MLXCEL_EMULATOR_ARCH=sm_121")
