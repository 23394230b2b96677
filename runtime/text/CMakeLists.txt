mlxcel_library(mlxcel-text LINK mlxcel-checkpoint mlxcel-support PkgConfig::PCRE2 PkgConfig::Utf8proc)
