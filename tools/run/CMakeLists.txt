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

file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(script ${PROJECT_SOURCE_DIR}/tools/cmake/EmbedPage.cmake)
set(page ${CMAKE_CURRENT_BINARY_DIR}/ProfilePageTemplate.cpp)
add_custom_command(OUTPUT ${page} DEPENDS ${page_files} ${script} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DPAGE=${CMAKE_CURRENT_SOURCE_DIR}/page/page.html -DOUTPUT=${page} -P ${script})
target_sources(mlxcel-run PRIVATE ${page})
