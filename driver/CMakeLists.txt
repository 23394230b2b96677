mlxcel_library(mlxcel-driver LINK mlxcel-models mlxcel-passes mlxcel-toolchain mlxcel-engine)
