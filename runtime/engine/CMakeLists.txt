mlxcel_library(mlxcel-engine LINK mlxcel-bundle mlxcel-text mlxcel-cpu mlxcel-cuda)
