mlxcel_test(plan-tests LINK mlxcel-plan-store)
