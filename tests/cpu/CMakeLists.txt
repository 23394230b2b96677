mlxcel_test(cpu-tests LINK mlxcel-cpu)
add_subdirectory(remote)
