if(NOT MLXCEL_COMPILER)
  return()
endif()

# One program, run once for each back end. Rig.h lists the variables that steer it.
mlxcel_test(backend-test LINK mlxcel-reference mlxcel-models mlxcel-codegen mlxcel-toolchain
            mlxcel-cpu mlxcel-cuda mlxcel-ranks mlxcel-remote-device)
set(cache MLXCEL_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache)
set_tests_properties(backend-test PROPERTIES ENVIRONMENT "${cache};MLXCEL_TEST_DEVICE=cpu")

# The lesser instruction sets, on one model and on each skeleton. NEON: tests/cpu/remote/test-neon.
foreach(isa avx512 avx2 portable)
  add_test(NAME backend-test-${isa} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND backend-test
           --gtest_filter=Cpu.*:Formats.*:Fp8.*:*_q4:*/grouped_q8:*/random_1:*/1003:*/grouped:*/delta:*/everything)
  set_tests_properties(backend-test-${isa} PROPERTIES SKIP_REGULAR_EXPRESSION "but this CPU runs"
                       ENVIRONMENT "${cache};MLXCEL_TEST_DEVICE=cpu;MLXCEL_CPU_ISA=${isa}")
endforeach()

add_test(NAME backend-test-gpu COMMAND backend-test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(backend-test-gpu PROPERTIES ENVIRONMENT "${cache};MLXCEL_TEST_DEVICE=cuda"
                     SKIP_REGULAR_EXPRESSION "There is no GPU")

if(MLXCEL_CUDA_INCLUDE)
  add_test(NAME backend-test-emulator COMMAND backend-test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(backend-test-emulator PROPERTIES ENVIRONMENT
    "${cache};MLXCEL_EMULATOR_ARCH=sm_121;MLXCEL_CUDA_LIBRARY=${PROJECT_BINARY_DIR}/lib/libmlxcel-emulator.so")

  # A data-centre GPU's matmuls have warps that only fetch.
  add_test(NAME backend-test-emulator-sm_90 COMMAND backend-test --gtest_filter=ManyRows.*Experts:ManyRows.AreSummedAcrossBlocks
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(backend-test-emulator-sm_90 PROPERTIES ENVIRONMENT
    "${cache};MLXCEL_EMULATOR_ARCH=sm_90;MLXCEL_CUDA_LIBRARY=${PROJECT_BINARY_DIR}/lib/libmlxcel-emulator.so")
endif()
