mlxcel_test(settings-tests LINK mlxcel-engine)
