# cmake -DHEADERS=... -DOUTPUT=... -P EmbedHeaders.cmake: defines what kernels/Embedded.h declares.

set(source "#include \"kernels/Embedded.h\"\n\nusing namespace std::string_view_literals;\n\n")
string(APPEND source "static constexpr mlxcel::EmbeddedHeader Headers[] = {\n")
foreach(header ${HEADERS})
  file(READ ${header} text)
  string(APPEND source "{\"${header}\"sv, R\"embedded(${text})embedded\"sv},\n")
endforeach()
string(APPEND source "};\n\nstd::span<const mlxcel::EmbeddedHeader> mlxcel::embeddedHeaders() { return Headers; }\n")
file(WRITE ${OUTPUT} "${source}")
