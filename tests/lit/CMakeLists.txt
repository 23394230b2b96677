if(TARGET mlxcel-opt)
  find_program(MLXCEL_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
  find_program(MLXCEL_FILECHECK FileCheck HINTS ${LLVM_TOOLS_BINARY_DIR} PATH_SUFFIXES ../libexec/llvm REQUIRED)
  add_test(NAME lit COMMAND ${MLXCEL_LIT} -sv ${CMAKE_CURRENT_SOURCE_DIR} -Dopt=$<TARGET_FILE:mlxcel-opt>
                            -Dfilecheck=${MLXCEL_FILECHECK} -Doutput=${CMAKE_CURRENT_BINARY_DIR})
endif()
