find_path(MLXCEL_BEAST_INCLUDE boost/beast.hpp REQUIRED) # Only headers are needed.
mlxcel_library(mlxcel-server LINK mlxcel-engine mlxcel-text mlxcel-support PkgConfig::Markdown)
target_include_directories(mlxcel-server SYSTEM PRIVATE ${MLXCEL_BEAST_INCLUDE})
mlxcel_embed_page(mlxcel-server page/chat.html runtime/server/page/ChatPage.h mlxcel::server::ChatPageHtml)
