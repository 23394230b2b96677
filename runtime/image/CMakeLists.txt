mlxcel_library(mlxcel-image LINK mlxcel-support PkgConfig::Images OpenSSL::Crypto)
