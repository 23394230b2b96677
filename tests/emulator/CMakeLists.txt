if(NOT MLXCEL_CUDA_INCLUDE)
  return()
endif()
find_library(MLXCEL_BOOST_CONTEXT boost_context REQUIRED)

# The library carries the headers that it compiles kernels with, so its digest covers them.
set(twins "")
foreach(name Thread Builtins Primitives)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS twins/${name}.h)
  file(READ twins/${name}.h text)
  string(REGEX REPLACE "#(include|pragma once)[^\n]*" "" text "${text}")
  string(APPEND twins "#line 1 \"tests/emulator/twins/${name}.h\"\n${text}")
endforeach()
file(CONFIGURE OUTPUT Twins.inc CONTENT "R\"twins(@twins@)twins\"" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(mlxcel-emulator SHARED ${sources})
target_include_directories(mlxcel-emulator PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(mlxcel-emulator SYSTEM PRIVATE ${MLXCEL_CUDA_HEADERS})
target_link_libraries(mlxcel-emulator PRIVATE mlxcel-support ${MLXCEL_BOOST_CONTEXT} ${CMAKE_DL_LIBS})
target_link_options(mlxcel-emulator PRIVATE -Wl,--exclude-libs,ALL -Wl,-Bsymbolic)
set_source_files_properties(Nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS
  "MLXCEL_HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\";MLXCEL_HOST_LINKER=\"$<IF:$<BOOL:${MLXCEL_HAS_LLD}>,lld,bfd>\"")

# So that `make build` is enough to try the CUDA path on a machine without a GPU.
add_dependencies(programs mlxcel-emulator)
