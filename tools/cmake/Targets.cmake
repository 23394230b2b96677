# How every target of the project is declared. A target's LINK list is its allowed dependencies.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# The hot loops are in kernels/, which are compiled later for the device, so -O3 buys nothing here.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld MLXCEL_HAS_LLD)
if(MLXCEL_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()

add_compile_options(-Wall -Wextra $<$<BOOL:${MLXCEL_WERROR}>:-Werror> -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
include_directories(${PROJECT_SOURCE_DIR})

if(MLXCEL_FUZZ)
  add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
                      -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

function(mlxcel_subdirectories)
  foreach(folder ${ARGN})
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

# `headers` is a target of Precompiled.cmake. Their options must agree with those of `name`.
function(mlxcel_use_precompiled name headers)
  if(TARGET ${headers})
    target_compile_options(${name} PRIVATE -fPIC) # A program's default is -fPIE.
    target_precompile_headers(${name} REUSE_FROM ${headers})
  endif()
endfunction()

# mlxcel_library(NAME LINK ...): the .cpp files of this folder and those below it, except for
# folders with a target of their own.
function(mlxcel_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB others CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(other ${others})
    cmake_path(GET other PARENT_PATH folder)
    file(GLOB_RECURSE theirs ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${theirs})
  endforeach()
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  mlxcel_use_precompiled(${name} mlxcel-headers)
endfunction()

# mlxcel_embed_page(TARGET FOLDER/PAGE.html HEADER NAME): see EmbedPage.cmake.
function(mlxcel_embed_page target page header name)
  cmake_path(GET page PARENT_PATH folder)
  file(GLOB parts CONFIGURE_DEPENDS ${folder}/*.html ${folder}/*.css ${folder}/*.js)
  set(script ${PROJECT_SOURCE_DIR}/tools/cmake/EmbedPage.cmake)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/EmbeddedPage.cpp)
  add_custom_command(OUTPUT ${source} DEPENDS ${parts} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DPAGE=${CMAKE_CURRENT_SOURCE_DIR}/${page} -DHEADER=${header} -DNAME=${name}
            -DOUTPUT=${source} -P ${script})
  target_sources(${target} PRIVATE ${source})
endfunction()

# mlxcel_test(NAME LINK ...): one GoogleTest program from the .cpp files of this folder.
function(mlxcel_test name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name} PRIVATE -O0) # Tests take longer to optimise than to run.
  target_link_libraries(${name} PRIVATE ${ARG_LINK} GTest::gmock GTest::gtest_main)
  mlxcel_use_precompiled(${name} mlxcel-test-headers)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
