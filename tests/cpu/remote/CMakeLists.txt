add_library(mlxcel-remote-device STATIC RemoteDevice.cpp)
target_link_libraries(mlxcel-remote-device PUBLIC mlxcel-bundle)

add_executable(device-server EXCLUDE_FROM_ALL Server.cpp)
set_target_properties(device-server PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(device-server PRIVATE mlxcel-cpu mlxcel-bundle)
