mlxcel_library(mlxcel-toolchain LINK mlxcel-codegen mlxcel-kernels mlxcel-bundle mlxcel-cuda)
