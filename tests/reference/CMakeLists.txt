if(NOT MLXCEL_COMPILER)
  return()
endif()

# The twins are compiled in, so that the tests run on a machine with no source tree.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS twins.json)
file(READ twins.json twins)
file(CONFIGURE OUTPUT Twins.inc CONTENT "R\"json(@twins@)json\"" @ONLY)

mlxcel_library(mlxcel-reference LINK mlxcel-ir mlxcel-checkpoint)
target_include_directories(mlxcel-reference PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
