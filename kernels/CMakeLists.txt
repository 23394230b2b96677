file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.h)
list(REMOVE_ITEM headers kernels/Embedded.h)
list(TRANSFORM headers PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE files)
set(script ${PROJECT_SOURCE_DIR}/tools/cmake/EmbedHeaders.cmake)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/Embedded.cpp)

add_custom_command(OUTPUT ${embedded} DEPENDS ${files} ${script} VERBATIM
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${headers}" -DOUTPUT=${embedded} -P ${script})
add_library(mlxcel-kernels STATIC ${embedded})
