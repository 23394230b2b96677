mlxcel_subdirectories(cpu)
