# Finds MLIR and links it statically: the shared MLIR and LLVM weigh 257 MB, our part of them 6.

# MLIR's package accepts no range of versions.
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir /usr/lib/llvm-21/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR MATCHES "^2[12]$")
  message(FATAL_ERROR "MLIR 21 or 22 is needed, but ${MLIR_DIR} has ${LLVM_VERSION}. -DMLIR_DIR names another.")
endif()

get_property(imported DIRECTORY PROPERTY IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "^MLIR.")
foreach(library ${imported})
  get_target_property(links ${library} INTERFACE_LINK_LIBRARIES)
  if(links)
    list(TRANSFORM links REPLACE "^LLVM$" "LLVMSupport")
    set_target_properties(${library} PROPERTIES INTERFACE_LINK_LIBRARIES "${links}")
  endif()
endforeach()

add_library(mlxcel-mlir INTERFACE)
target_include_directories(mlxcel-mlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(mlxcel-mlir INTERFACE MLIRIR MLIRArithDialect MLIRMathDialect MLIRPass MLIRParser
                                            MLIRTransformUtils LLVMRemarks)

# mlxcel_tablegen(TARGET FILE.td OUTPUT.inc GENERATOR [OUTPUT.inc GENERATOR ...])
function(mlxcel_tablegen target source)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/${folder})
  file(GLOB definitions *.td)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  while(ARGN)
    list(POP_FRONT ARGN name generator)
    set(output ${PROJECT_BINARY_DIR}/generated/${folder}/${name})
    add_custom_command(OUTPUT ${output} DEPENDS ${definitions}
      COMMAND mlir-tblgen ${generator} ${includes} -I${PROJECT_SOURCE_DIR} --write-if-changed
              ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output})
    target_sources(${target} PRIVATE ${output})
  endwhile()
endfunction()
