# cmake -DPAGE=... -DHEADER=... -DNAME=... -DOUTPUT=... -P EmbedPage.cmake: defines the header's NAME as
# that HTML file, with the text of each style sheet and script in the place of its link.

cmake_path(GET PAGE PARENT_PATH folder)
file(READ ${PAGE} html)
file(GLOB parts RELATIVE ${folder} ${folder}/*.css ${folder}/*.js)
foreach(part ${parts})
  file(READ ${folder}/${part} text)
  string(REPLACE "<link rel=\"stylesheet\" href=\"${part}\">" "<style>\n${text}</style>" html "${html}")
  string(REPLACE "<script src=\"${part}\"></script>" "<script>\n${text}</script>" html "${html}")
endforeach()
file(WRITE ${OUTPUT} "#include \"${HEADER}\"\n\n"
     "const std::string_view ${NAME} = R\"embedded(${html})embedded\";\n")
