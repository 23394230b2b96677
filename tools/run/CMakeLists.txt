file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(mlxcel-run ${sources})
target_link_libraries(mlxcel-run PRIVATE mlxcel-cli mlxcel-measure mlxcel-server PkgConfig::Edit)
mlxcel_use_precompiled(mlxcel-run mlxcel-headers)

set(stamp ${CMAKE_CURRENT_BINARY_DIR}/BuildStamp.cpp)
add_custom_target(mlxcel-stamp BYPRODUCTS ${stamp} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -DTYPE=$<LOWER_CASE:$<CONFIG>> -DOUTPUT=${stamp}
          -P tools/cmake/StampBuild.cmake)
target_sources(mlxcel-run PRIVATE ${stamp})
add_dependencies(mlxcel-run mlxcel-stamp)

mlxcel_embed_page(mlxcel-run page/page.html tools/run/ProfilePage.h mlxcel::ProfilePageTemplate)
