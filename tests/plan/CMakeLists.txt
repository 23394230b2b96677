mlxcel_test(plan-tests LINK mlxcel-bundle mlxcel-cuda)
if(MLXCEL_CUDA_INCLUDE)
  target_compile_definitions(plan-tests PRIVATE MLXCEL_HAS_CUDA)
endif()
