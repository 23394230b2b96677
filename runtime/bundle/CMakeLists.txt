mlxcel_library(mlxcel-bundle LINK mlxcel-plan mlxcel-hub mlxcel-quantize mlxcel-settings)
set_source_files_properties(HostCompiler.cpp PROPERTIES
                            COMPILE_DEFINITIONS MLXCEL_BUILD_COMPILER="${CMAKE_CXX_COMPILER}")
