mlxcel_library(mlxcel-state LINK mlxcel-plan)
