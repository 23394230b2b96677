mlxcel_library(mlxcel-constraint LINK mlxcel-text mlxcel-support xgrammar)
# It calls back into Diagnostics.cpp.
target_link_libraries(xgrammar INTERFACE mlxcel-constraint)
