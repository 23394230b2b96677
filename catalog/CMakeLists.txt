# The names in models' files that the runtime has to recognise. It needs no MLIR, and is built without the compiler too.
mlxcel_library(mlxcel-catalog LINK mlxcel-checkpoint mlxcel-image)
