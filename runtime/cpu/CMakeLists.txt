mlxcel_library(mlxcel-cpu LINK mlxcel-plan Threads::Threads ${CMAKE_DL_LIBS})
