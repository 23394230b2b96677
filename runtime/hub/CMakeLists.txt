mlxcel_library(mlxcel-hub LINK mlxcel-checkpoint CURL::libcurl OpenSSL::Crypto)
