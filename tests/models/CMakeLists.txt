mlxcel_test(models-test LINK mlxcel-models mlxcel-reference)
