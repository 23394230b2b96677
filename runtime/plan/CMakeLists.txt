file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(mlxcel-plan STATIC ${sources})
target_link_libraries(mlxcel-plan PUBLIC mlxcel-checkpoint)
mlxcel_subdirectories(store)
