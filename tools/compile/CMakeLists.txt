file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(mlxcel-compile ${sources})
target_link_libraries(mlxcel-compile PRIVATE mlxcel-cli mlxcel-driver)
