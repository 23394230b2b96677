file(GLOB sources CONFIGURE_DEPENDS *.cpp cpu/*.cpp cuda/*.cpp)
add_library(mlxcel-codegen STATIC ${sources})
target_link_libraries(mlxcel-codegen PUBLIC mlxcel-passes mlxcel-plan)
mlxcel_subdirectories(toolchain)
