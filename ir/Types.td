#ifndef DEC_TYPES
#define DEC_TYPES

include "ir/Dialect.td"
include "mlir/IR/AttrTypeBase.td"

class Dec_Type<string name, string typeMnemonic> : TypeDef<Dec_Dialect, name> {
  let mnemonic = typeMnemonic;
}

def Dec_Weight : Dec_Type<"Weight", "weight"> {
  let summary = "a matrix, or one for each expert or head, as a checkpoint stores it";
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, StringRefParameter<>:$format,
                        DefaultValuedParameter<"int64_t", "1">:$experts);
  let assemblyFormat = "`<` $rows `x` $columns `,` $format (`,` `experts` $experts^)? `>`";
  let genVerifyDecl = 1;
}

def Dec_Cache : Dec_Type<"Cache", "cache"> {
  let summary = "keys and values by position; a ring if it has a window";
  let description = "A `latent` cache holds only keys, which serve as the values too.";
  let parameters = (ins "int64_t":$heads, "int64_t":$headSize, StringRefParameter<>:$format,
                        DefaultValuedParameter<"int64_t", "0">:$window, "bool":$latent);
  let assemblyFormat = [{
    `<` custom<Latent>($latent) `` $heads `x` $headSize `,` $format (`,` `window` $window^)? `>`
  }];
  let extraClassDeclaration = "int getSides() const { return getLatent() ? 1 : 2; }";
  let genVerifyDecl = 1;
}

def Dec_RunKeys : Dec_Type<"RunKeys", "run_keys"> {
  let summary = "a float16 key for each run of `span` positions";
  let parameters = (ins "int64_t":$size, "int64_t":$span);
  let assemblyFormat = "`<` $size `per` $span `>`";
  let genVerifyDecl = 1;
}

def Dec_History : Dec_Type<"History", "history"> {
  let summary = "a tensor's last few rows, by position";
  let parameters = (ins "int64_t":$width);
  let assemblyFormat = "`<` $width `>`";
}

def Dec_Recurrent : Dec_Type<"Recurrent", "recurrent"> {
  let summary = "a float32 matrix for each head";
  let parameters = (ins "int64_t":$heads, "int64_t":$keySize, "int64_t":$valueSize);
  let assemblyFormat = "`<` $heads `x` $keySize `x` $valueSize `>`";
  let genVerifyDecl = 1;
}

def Dec_ExpertTable : Dec_Type<"ExpertTable", "expert_table"> {
  let summary = "where in the GPU's cache each of a layer's experts is, if it is there";
  let parameters = (ins "int64_t":$experts);
  let assemblyFormat = "`<` $experts `>`";
}

def Dec_Sampler : Dec_Type<"Sampler", "sampler"> { let summary = "sampler settings"; }
def Dec_Tokens : Dec_Type<"Tokens", "tokens"> { let summary = "a sequence's tokens by position"; }

def Dec_State
    : AnyTypeOf<[Dec_Cache, Dec_RunKeys, Dec_History, Dec_Recurrent, Dec_Sampler, Dec_Tokens]>;

class Dec_Tensor<string test, string text>
    : Type<CPred<"::mlxcel::dec::" # test # "($_self)">, text, "::mlir::RankedTensorType">;
def Dec_Rows : Dec_Tensor<"isFloatRows", "tensor<?xNxf32>">;
def Dec_Ids : Dec_Tensor<"isIdRows", "tensor<?xNxi32>">;
def Dec_Vector : Dec_Tensor<"isVector", "tensor<Nxf32>">;
def Dec_Values : AnyTypeOf<[Dec_Rows, Dec_Vector]>;

#endif
