mlxcel_library(mlxcel-toolchain LINK mlxcel-codegen mlxcel-kernels mlxcel-plan-store mlxcel-cuda)
