mlxcel_library(mlxcel-cli LINK mlxcel-settings CLI11::CLI11)
target_compile_definitions(mlxcel-cli PRIVATE MLXCEL_VERSION="${PROJECT_VERSION}")
# Parsing takes microseconds however it is compiled, and CLI11 takes long to optimise.
set_source_files_properties(Parse.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
