mlxcel_subdirectories(run)
if(MLXCEL_COMPILER)
  mlxcel_subdirectories(compile opt)
endif()
