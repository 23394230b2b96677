mlxcel_library(mlxcel-support LINK fmt::fmt nlohmann_json::nlohmann_json PkgConfig::XXHash Threads::Threads
                                   ${CMAKE_DL_LIBS})
target_include_directories(mlxcel-support SYSTEM PRIVATE ${MLXCEL_RAPIDJSON_INCLUDE})
