mlxcel_library(mlxcel-plan LINK mlxcel-checkpoint)
