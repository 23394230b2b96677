mlxcel_library(mlxcel-codegen LINK mlxcel-passes mlxcel-kernels mlxcel-plan mlxcel-cuda)
