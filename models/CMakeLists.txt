mlxcel_library(mlxcel-models LINK mlxcel-ir mlxcel-plan mlxcel-checkpoint)
