mlxcel_library(mlxcel-models LINK mlxcel-ir mlxcel-catalog mlxcel-plan mlxcel-checkpoint)
