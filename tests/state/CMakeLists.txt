mlxcel_test(state-tests LINK mlxcel-state)
