mlxcel_library(mlxcel-models LINK mlxcel-ir mlxcel-model-names mlxcel-plan mlxcel-checkpoint)
