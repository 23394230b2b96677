mlxcel_subdirectories(cli run)
if(MLXCEL_COMPILER)
  mlxcel_subdirectories(compile opt)
endif()
