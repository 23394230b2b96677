file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(mlxcel-run ${sources})
target_link_libraries(mlxcel-run PRIVATE mlxcel-cli mlxcel-engine)
