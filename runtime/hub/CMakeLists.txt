mlxcel_library(mlxcel-hub LINK mlxcel-checkpoint mlxcel-model-names CURL::libcurl OpenSSL::Crypto)
