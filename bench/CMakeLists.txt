mlxcel_subdirectories(cpu)

# Beside mlxcel-compile, which the engine runs when it has no plan.
add_executable(verify-cost VerifyCost.cpp)
target_link_libraries(verify-cost PRIVATE mlxcel-engine)
