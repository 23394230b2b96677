mlxcel_library(mlxcel-settings LINK mlxcel-hub tomlplusplus::tomlplusplus)
