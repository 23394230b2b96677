add_executable(mlxcel-opt Main.cpp)
target_link_libraries(mlxcel-opt PRIVATE mlxcel-passes MLIROptLib)
