mlxcel_test(checkpoint-tests LINK mlxcel-bundle)
