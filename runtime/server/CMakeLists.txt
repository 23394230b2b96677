find_path(MLXCEL_BEAST_INCLUDE boost/beast.hpp REQUIRED) # Only headers are needed.
mlxcel_library(mlxcel-server LINK mlxcel-engine mlxcel-text mlxcel-support)
target_include_directories(mlxcel-server SYSTEM PRIVATE ${MLXCEL_BEAST_INCLUDE})
