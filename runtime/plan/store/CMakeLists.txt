mlxcel_library(mlxcel-plan-store LINK mlxcel-plan mlxcel-source)
set_source_files_properties(HostCompiler.cpp PROPERTIES
                            COMPILE_DEFINITIONS MLXCEL_BUILD_COMPILER="${CMAKE_CXX_COMPILER}")
