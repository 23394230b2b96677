mlxcel_library(mlxcel-quantize LINK mlxcel-checkpoint mlxcel-hub mlxcel-catalog)
