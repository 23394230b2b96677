mlxcel_library(mlxcel-measure LINK mlxcel-engine)
