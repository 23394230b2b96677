mlxcel_test(engine-tests LINK mlxcel-engine)
mlxcel_subdirectories(compiled)
