#ifndef DEC_STRUCTURE_OPS
#define DEC_STRUCTURE_OPS

// Entries, what they name from outside, and the kernels that fusion makes of them.

include "ir/Interfaces.td"
include "ir/Types.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Dec_EntryOp : Dec_Op<"entry", [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol,
                                   NoRegionArguments, HasParent<"::mlir::ModuleOp">]> {
  let summary = "One step. Entries share the weights, state and buffers of equal names";
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

class Dec_NamedSource<string mnemonic> : Dec_Op<mnemonic, [Pure, HasParent<"EntryOp">]> {
  let assemblyFormat = "$name attr-dict `:` qualified(type($result))";
}

def Dec_WeightOp : Dec_NamedSource<"weight"> {
  let summary = "Rows of a checkpoint's tensor, or of each of its experts";
  let description = [{
    With `transposed`, those rows become its columns as it is loaded. With `cached_in`, it holds only
    the experts that the table of that name lists, in their places there.

    One of several ranks may hold a share of its experts, rows or columns, and the type then counts
    only those. A share is how many there are in all, and then the first and the end of each run.
  }];
  let arguments = (ins StrAttr:$name,
      DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$first_row,
      DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$checkpoint,
      UnitAttr:$transposed, OptionalAttr<StrAttr>:$cached_in,
      OptionalAttr<DenseI64ArrayAttr>:$expert_share, OptionalAttr<DenseI64ArrayAttr>:$row_share,
      OptionalAttr<DenseI64ArrayAttr>:$column_share);
  let results = (outs Dec_Weight:$result);
  let hasVerifier = 1;
}

def Dec_ParameterOp : Dec_NamedSource<"parameter"> {
  let summary = "A small tensor of a checkpoint, flattened";
  let description = [{
    With `integers`, each of its 64-bit values is four floats, which hold 16 bits, the lowest first.
    `share` is as a weight's.
  }];
  let arguments = (ins StrAttr:$name,
      DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$checkpoint,
      UnitAttr:$integers, OptionalAttr<DenseI64ArrayAttr>:$share);
  let results = (outs Dec_Vector:$result);
  let hasVerifier = 1;
}

def Dec_ExpertTableOp : Dec_NamedSource<"expert_table"> {
  let summary = "Which experts are in the GPU's cache. The runtime changes it as it likes";
  let arguments = (ins StrAttr:$name);
  let results = (outs Dec_ExpertTable:$result);
}

def Dec_StateOp : Dec_NamedSource<"state"> {
  let summary = "What each row's sequence has kept from earlier steps";
  let arguments = (ins StrAttr:$name);
  let results = (outs Dec_State:$result);
}

def Dec_InputOp : Dec_NamedSource<"input"> {
  let summary = "Rows that the engine provides";
  let arguments = (ins StrAttr:$name);
  let results = (outs AnyTypeOf<[Dec_Rows, Dec_Ids]>:$result);
}

def Dec_ConstantOp : Dec_Op<"constant", [Pure, HasParent<"EntryOp">]> {
  let arguments = (ins DenseF32ArrayAttr:$values);
  let results = (outs Dec_Vector:$result);
  let assemblyFormat = "custom<Floats>($values) attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Dec_OutputOp : Dec_Op<"output", [HasParent<"EntryOp">]> {
  let summary = "Rows that the engine may read";
  let arguments = (ins StrAttr:$name, Dec_Rows:$value);
  let assemblyFormat = "$name `,` $value attr-dict `:` type($value)";
}

def Dec_YieldOp : Dec_Op<"yield", [Pure, Terminator,
    ParentOneOf<["MapOp", "AttentionOp", "FusionOp", "KernelOp"]>]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Dec_FusionOp : Dec_Op<"fusion", [SingleBlock, NoRegionArguments, HasParent<"EntryOp">]> {
  let summary = "Ops that will be one launch. Its results go through memory";
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword (`->` type($results)^)? $region";
  let hasVerifier = 1;
}

def Dec_KernelOp : Dec_Op<"kernel", [IsolatedFromAbove, SingleBlock, Symbol,
                                     HasParent<"::mlir::ModuleOp">]> {
  let summary = "An anchor with one map for each of its hooks, or one map alone";
  let description = [{
    A matmul kernel may have several matmuls, and the `top_k` that routes them. A hook's first
    result feeds the anchor, and any result that the kernel yields is stored.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<StrAttr>:$target,
                       OptionalAttr<DictionaryAttr>:$tiles, OptionalAttr<StrAttr>:$profile);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def Dec_LaunchOp : Dec_Op<"launch", [HasParent<"EntryOp">,
                                     DeclareOpInterfaceMethods<SymbolUserOpInterface>,
                                     DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "Runs a kernel";
  let description = [{
    `offsets` places each result in the arena, in bytes a row; -1 stands for state, which is
    updated in place, and for an entry's output.

    With `overlaps`, a GPU may start it before its predecessor has finished. A program may leave
    launches out, so any earlier one may be the predecessor. `overlaps unless [1, 4]` excepts those
    that stand 1 and 4 launches before it in the entry, with which it would race.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<AnyType>:$inputs,
                       OptionalAttr<StrAttr>:$origin, OptionalAttr<DenseI64ArrayAttr>:$offsets,
                       OptionalAttr<DenseI64ArrayAttr>:$races);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` (`from` $origin^)? (`at` $offsets^)?
    (`overlaps` `` custom<Races>($races)^)? attr-dict `:` functional-type($inputs, $results)
  }];
}

#endif
