mlxcel_library(mlxcel-engine LINK mlxcel-plan-store mlxcel-text mlxcel-cpu mlxcel-cuda)
