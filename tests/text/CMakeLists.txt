mlxcel_test(text-tests LINK mlxcel-text)
