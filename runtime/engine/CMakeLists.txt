mlxcel_library(mlxcel-engine LINK mlxcel-bundle mlxcel-state mlxcel-text mlxcel-cpu mlxcel-cuda
                                  mlxcel-constraint mlxcel-catalog mlxcel-image mlxcel-ranks)
