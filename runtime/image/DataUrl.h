// A file inside a request, as "data:image/png;base64,...".
#pragma once

#include <string>

namespace mlxcel::image {

std::string dataUrlOf(std::string_view file);
/// The type that it states is not believed. An `Error` for any other URL: none is ever fetched.
std::string fileIn(std::string_view url);

} // namespace mlxcel::image
