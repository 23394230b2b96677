file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(mlxcel-checkpoint STATIC ${sources})
target_link_libraries(mlxcel-checkpoint PUBLIC mlxcel-support)
mlxcel_subdirectories(source)
