#include "runtime/constraint/Grammar.h"

#include <xgrammar/compiler.h>

namespace mlxcel::constraint {

Grammar::Grammar(const xgrammar::CompiledGrammar &compiled, std::string written)
    : compiled(std::make_unique<xgrammar::CompiledGrammar>(compiled)), written(std::move(written)) {
}

Grammar::~Grammar() = default;

} // namespace mlxcel::constraint
