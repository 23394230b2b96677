# The whole runtime is inside and hidden, so a program that embeds it needs none of its dependencies.
add_library(mlxcel SHARED CApi.cpp Generator.cpp Methods.cpp Session.cpp)
target_link_libraries(mlxcel PRIVATE mlxcel-engine mlxcel-server)
set_source_files_properties(CApi.cpp PROPERTIES COMPILE_DEFINITIONS MLXCEL_VERSION="${PROJECT_VERSION}")
target_link_options(mlxcel PRIVATE -Wl,--exclude-libs,ALL)
target_sources(mlxcel PUBLIC FILE_SET HEADERS FILES mlxcel/Generator.h mlxcel/mlxcel.h)
target_compile_features(mlxcel INTERFACE cxx_std_17)
set_target_properties(mlxcel PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  VERSION ${PROJECT_VERSION} SOVERSION 0.1) # Programs that were linked with any release keep working.
