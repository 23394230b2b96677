if(NOT MLXCEL_COMPILER)
  return()
endif()

mlxcel_test(engine-compiled-tests LINK mlxcel-engine mlxcel-reference)
add_dependencies(engine-compiled-tests mlxcel-compile mlxcel-run)
set(cache MLXCEL_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache)
set_tests_properties(engine-compiled-tests PROPERTIES ENVIRONMENT ${cache})

if(MLXCEL_CUDA_INCLUDE)
  add_test(NAME engine-compiled-tests-emulator COMMAND engine-compiled-tests --gtest_filter=ExpertsOnTheCpu.*:CachedExperts.*:MlpsOnTheCpu.*:TwoRanks*:Logprobs.*:Scoring.*:Tails.*:ShortPrompts.*:*JoinedItsStep/qwen3_5:*InOneGraph*/qwen3_5:*InOneGraph*/qwen3_5dflash:*OfATree/qwen3_5:*OfATree/gemma4
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(engine-compiled-tests-emulator PROPERTIES ENVIRONMENT
    "${cache};MLXCEL_EMULATOR_ARCH=sm_89;MLXCEL_CUDA_LIBRARY=${PROJECT_BINARY_DIR}/lib/libmlxcel-emulator.so")
  add_test(NAME engine-compiled-tests-emulator-sm_90 COMMAND engine-compiled-tests --gtest_filter=LongPrompts.*
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(engine-compiled-tests-emulator-sm_90 PROPERTIES ENVIRONMENT
    "${cache};MLXCEL_EMULATOR_ARCH=sm_90;MLXCEL_CUDA_LIBRARY=${PROJECT_BINARY_DIR}/lib/libmlxcel-emulator.so")
endif()
