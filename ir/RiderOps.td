#ifndef DEC_RIDER_OPS
#define DEC_RIDER_OPS

// Scalar work, which rides in the hooks of an anchor's kernel.

include "ir/StructureOps.td"

def Dec_MapOp : Dec_Op<"map", [SingleBlock, NoRegionArguments, RecursiveMemoryEffects]> {
  let summary = "Runs its region for each column of each row";
  let description = [{
    The region holds `arith`, `math` and the scalar ops below, whose index maps take the column as
    `d0`. A view is a map that only reads. `label` is for people: "silu", or all that were fused into it.
  }];
  let arguments = (ins OptionalAttr<StrAttr>:$label);
  let results = (outs Variadic<Dec_Rows>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "($label^)? attr-dict-with-keyword `->` type($results) $region";
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getWidth();
    /// The span of its reductions, or 0 if it has none.
    int64_t getSpan();
  }];
}

class Dec_ScalarOp<string mnemonic, list<Trait> traits = []>
    : Dec_Op<mnemonic, traits # [Pure, HasParent<"MapOp">]>;

def Dec_ReadOp : Dec_Op<"read", [Pure, ParentOneOf<["MapOp", "AttentionOp"]>, Dec_ColumnAccess,
    TypesMatchWith<"the result is an element of the tensor", "tensor", "result",
                   "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "One column of this row";
  let arguments = (ins AnyTypeOf<[Dec_Rows, Dec_Vector, Dec_Ids]>:$tensor, AffineMapAttr:$columns);
  let results = (outs AnyTypeOf<[F32, I32]>:$result);
  let assemblyFormat = "$tensor `` custom<Columns>($columns) attr-dict `:` type($tensor)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::AffineExpr getIndexMap() { return getColumns().getResult(0); }
  }];
}

def Dec_PastOp : Dec_ScalarOp<"past", [Dec_ColumnAccess,
    DeclareOpInterfaceMethods<Dec_Overlapping, ["getAccess"]>]> {
  let summary = "One column, `lag` positions ago; zero before the sequence began";
  let description = "The history remembers the column for later steps.";
  let arguments = (ins Dec_Rows:$tensor, Dec_History:$history, AffineMapAttr:$columns, I64Attr:$lag);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    $tensor `` custom<Columns>($columns) `lag` $lag `in` $history attr-dict
    `:` type($tensor) `,` qualified(type($history))
  }];
  let hasVerifier = 1;
}

def Dec_EarlierOp : Dec_ScalarOp<"earlier", [Dec_ColumnAccess]> {
  let summary = "One column, `lag` rows back in this segment; zero before the segment began";
  let arguments = (ins Dec_Rows:$tensor, AffineMapAttr:$columns, I64Attr:$lag);
  let results = (outs F32:$result);
  let assemblyFormat = "$tensor `` custom<Columns>($columns) `lag` $lag attr-dict `:` type($tensor)";
  let hasVerifier = 1;
}

def Dec_LookupOp : Dec_ScalarOp<"lookup", [Dec_ColumnAccess]> {
  let summary = "The column of this row that an id names, which is clamped to the width";
  let description = "With an offset, that is column id * stride + offset.";
  let arguments = (ins Dec_Values:$tensor, I32:$id, Optional<I32>:$offset,
                       DefaultValuedAttr<I64Attr, "1">:$stride);
  let results = (outs F32:$result);
  let assemblyFormat = "$tensor `[` $id (`*` $stride `+` $offset^)? `]` attr-dict `:` type($tensor)";
}

def Dec_IndexOp : Dec_ScalarOp<"index"> {
  let summary = "A function of the column, as a float";
  let arguments = (ins AffineMapAttr:$columns);
  let results = (outs F32:$result);
  let assemblyFormat = "`` custom<Columns>($columns) attr-dict";
  let hasVerifier = 1;
}

def Dec_PositionOp : Dec_ScalarOp<"position"> {
  let summary = "The row's position, as a float. In a picture, axis 1 is by row and 2 by column";
  let arguments = (ins DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<2>]>, "0">:$axis);
  let results = (outs F32:$result);
  let assemblyFormat = "attr-dict";
}

def Dec_TokenOp : Dec_ScalarOp<"token"> {
  let summary = "The row's token, as a float";
  let results = (outs F32:$result);
  let assemblyFormat = "attr-dict";
}

def Dec_ContextOp : Dec_ScalarOp<"context"> {
  let summary = "The most positions that a sequence may have in this run, as a float";
  let results = (outs F32:$result);
  let assemblyFormat = "attr-dict";
}

def Dec_ReduceOp : Dec_ScalarOp<"reduce"> {
  let summary = "The sum, or the maximum, over this column's run of `span` columns";
  let arguments = (ins F32:$value, I64Attr:$span, UnitAttr:$max);
  let results = (outs F32:$result);
  let assemblyFormat = "(`max` $max^)? $value `over` $span attr-dict";
  let hasVerifier = 1;
}

class Dec_NamedOp<string mnemonic, list<Trait> traits = []>
    : Dec_Op<mnemonic, traits # [AllTypesMatch<["input", "result"]>,
                                 DeclareOpInterfaceMethods<Dec_Decomposable>]> {
  let hasVerifier = 1;
}

def Dec_RmsNormOp : Dec_NamedOp<"rms_norm", [Pure]> {
  let summary = "x / sqrt(mean of squares + epsilon), over each run of `span` columns";
  let arguments = (ins Dec_Rows:$input, I64Attr:$span, F32Attr:$epsilon);
  let results = (outs Dec_Rows:$result);
  let assemblyFormat = "$input `over` $span `epsilon` $epsilon attr-dict `:` type($input)";
}

def Dec_RopeOp : Dec_NamedOp<"rope", [Pure]> {
  let summary = "x * cos(position * f) + partner * sin(position * f)";
  let description = [{
    A head is as wide as `frequencies`. Within it, column d's partner is `distance` away in d's
    block of 2 * distance columns, wrapping round the head. `lag` is taken off the position.
    `axes` says for each column of a head which axis of the position it turns with.
  }];
  let arguments = (ins Dec_Rows:$input, Dec_Values:$frequencies, Optional<Dec_Vector>:$axes,
      I64Attr:$distance,
      DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$lag);
  let results = (outs Dec_Rows:$result);
  let assemblyFormat = [{
    $input `,` $frequencies `distance` $distance (`axes` $axes^ `:` type($axes))? attr-dict
    `:` type($input) `,` type($frequencies)
  }];
}

def Dec_Conv1dOp : Dec_NamedOp<"conv1d", [AllTypesMatch<["history", "next"]>]> {
  let summary = "Causal and depthwise. `weights` is [channels, taps], the newest input last";
  let description = "The taps are `dilation` positions apart.";
  let arguments = (ins Dec_Rows:$input, Dec_Values:$weights, Dec_History:$history,
      DefaultValuedOptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$dilation);
  let results = (outs Dec_Rows:$result, Dec_History:$next);
  let assemblyFormat = [{
    $input `,` $weights `in` $history attr-dict
    `:` type($input) `,` type($weights) `,` qualified(type($history))
  }];
}

#endif
