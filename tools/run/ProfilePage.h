// A profile as one HTML file, which needs nothing else.
#pragma once

#include "runtime/measure/Profile.h"
#include "runtime/support/Json.h"

namespace mlxcel {

/// page/page.html with its styles and scripts in it. The build defines it.
extern const std::string_view ProfilePageTemplate;

/// `figures` is what `--json` prints. `description` is the compiler's, or null.
std::string profileAsPage(const Profile &profile, const Json &figures, const Json &description);

} // namespace mlxcel
