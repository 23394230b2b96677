mlxcel_library(mlxcel-plan-store LINK mlxcel-plan mlxcel-source)
