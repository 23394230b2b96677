#pragma once

#include "runtime/support/Error.h"

#include <gmock/gmock.h>

/// Expects `statement` to throw an `Error` whose message contains `text`.
#define EXPECT_ERROR(statement, text)                                                              \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<mlxcel::Error>(testing::HasSubstr(text)))
