mlxcel_library(mlxcel-hub LINK mlxcel-checkpoint mlxcel-catalog CURL::libcurl OpenSSL::Crypto)
