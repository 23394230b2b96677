# XGrammar, from its makers' source archive: neither Debian nor conda-forge has the C++ library.
# The target is ours, because its own CMake files force LTO and -Werror.

set(xgrammar_version 0.2.9)
set(xgrammar_digest 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)
set(xgrammar_folder ${PROJECT_BINARY_DIR}/xgrammar)
set(MLXCEL_XGRAMMAR_ARCHIVE ${xgrammar_folder}/xgrammar-${xgrammar_version}.tar.gz
    CACHE FILEPATH "XGrammar's source archive. pip fetches it unless it is there.")
set(xgrammar_source ${xgrammar_folder}/xgrammar-${xgrammar_version})

if(NOT EXISTS ${xgrammar_source}/unpacked)
  if(NOT EXISTS ${MLXCEL_XGRAMMAR_ARCHIVE})
    message(STATUS "Fetching XGrammar ${xgrammar_version}")
    find_program(MLXCEL_PYTHON python3 REQUIRED)
    cmake_path(GET MLXCEL_XGRAMMAR_ARCHIVE PARENT_PATH destination)
    execute_process(COMMAND ${MLXCEL_PYTHON} -m venv ${xgrammar_folder}/venv COMMAND_ERROR_IS_FATAL ANY)
    # With the digest, since pip runs the archive's own code to learn its version.
    file(WRITE ${xgrammar_folder}/requirements.txt
         "xgrammar==${xgrammar_version} --hash=sha256:${xgrammar_digest}\n")
    execute_process(COMMAND ${xgrammar_folder}/venv/bin/pip download --quiet --no-deps
                            --no-binary xgrammar --requirement ${xgrammar_folder}/requirements.txt
                            --dest ${destination}
                    COMMAND_ERROR_IS_FATAL ANY)
    file(REMOVE_RECURSE ${xgrammar_folder}/venv)
  endif()
  file(SHA256 ${MLXCEL_XGRAMMAR_ARCHIVE} digest)
  if(NOT digest STREQUAL xgrammar_digest)
    message(FATAL_ERROR "${MLXCEL_XGRAMMAR_ARCHIVE} is not XGrammar ${xgrammar_version}: its SHA-256 "
                        "is ${digest}, not ${xgrammar_digest}")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${MLXCEL_XGRAMMAR_ARCHIVE} DESTINATION ${xgrammar_folder})
  # Its strings with a length may hold control characters, which JSON forbids.
  file(READ ${xgrammar_source}/cpp/json_schema_converter.cc converter)
  string(REPLACE [[{'\r', '\r'}, {'\n', '\n'}}, true)]] [[{0, 0x1f}}, true)]] converter "${converter}")
  file(WRITE ${xgrammar_source}/cpp/json_schema_converter.cc "${converter}")
  file(TOUCH ${xgrammar_source}/unpacked)
endif()

file(GLOB sources ${xgrammar_source}/cpp/*.cc ${xgrammar_source}/cpp/converter_ext/*.cc
     ${xgrammar_source}/cpp/support/*.cc)
add_library(xgrammar STATIC EXCLUDE_FROM_ALL ${sources})
target_include_directories(xgrammar SYSTEM PUBLIC ${xgrammar_source}/include
                           ${xgrammar_source}/3rdparty/dlpack/include
                           PRIVATE ${xgrammar_source}/3rdparty/picojson)
# runtime/constraint defines what it logs through.
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_ENABLE_CPPTRACE=0
                           XGRAMMAR_ENABLE_INTERNAL_CHECK=0 XGRAMMAR_LOG_CUSTOMIZE=1)
target_compile_options(xgrammar PRIVATE -w)
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(xgrammar PUBLIC Threads::Threads)

set(licences share/doc/mlxcel/licences)
install(FILES ${xgrammar_source}/LICENSE ${xgrammar_source}/NOTICE DESTINATION ${licences}/xgrammar)
install(FILES ${xgrammar_source}/3rdparty/dlpack/LICENSE DESTINATION ${licences}/dlpack)
# picojson's licence is the comment that opens its one file.
file(READ ${xgrammar_source}/3rdparty/picojson/picojson.h picojson LIMIT 4096)
string(FIND "${picojson}" "*/" end)
string(SUBSTRING "${picojson}" 0 ${end} picojson)
file(WRITE ${xgrammar_folder}/picojson/LICENSE "${picojson}*/\n")
install(FILES ${xgrammar_folder}/picojson/LICENSE DESTINATION ${licences}/picojson)
