if(NOT MLXCEL_COMPILER)
  return()
endif()

mlxcel_test(models-test LINK mlxcel-models mlxcel-reference mlxcel-bundle)
