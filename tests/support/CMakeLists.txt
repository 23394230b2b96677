mlxcel_test(support-tests LINK mlxcel-support)
