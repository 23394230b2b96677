mlxcel_library(mlxcel-checkpoint LINK mlxcel-support)
