mlxcel_library(mlxcel-source LINK mlxcel-checkpoint tomlplusplus::tomlplusplus CURL::libcurl OpenSSL::Crypto)
