mlxcel_library(mlxcel-ranks LINK mlxcel-bundle mlxcel-cuda mlxcel-plan mlxcel-checkpoint mlxcel-support OpenSSL::Crypto)
set_source_files_properties(Agreement.cpp PROPERTIES COMPILE_DEFINITIONS MLXCEL_VERSION="${PROJECT_VERSION}")
