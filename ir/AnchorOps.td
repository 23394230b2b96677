#ifndef DEC_ANCHOR_OPS
#define DEC_ANCHOR_OPS

// Ops that move data. kernels/common/Shapes.h defines what each computes.

include "ir/StructureOps.td"

class Dec_AnchorOp<string mnemonic, string skeleton, list<Trait> traits = []>
    : Dec_Op<mnemonic, traits # [Dec_Anchor, Dec_Overlapping]> {
  let hasVerifier = 1;
  code properties = "";
  let extraClassDeclaration =
      "::llvm::StringRef getSkeleton() { return \"" # skeleton # "\"; }" # properties;
}

defvar canReduce = "bool canReduce(::mlir::OpOperand &operand, int64_t span);";
defvar getAccess = "Access getAccess(::mlir::OpOperand &operand);";
defvar getEarlyAccess = "Access getEarlyAccess(::mlir::OpOperand &operand);";
defvar noEpilogue = "bool takesEpilogue() { return false; }";
defvar noHooks = "bool takesHook(::mlir::OpOperand &) { return false; }";
defvar advancesRows = "bool advancesRows() { return true; }";

def Dec_GatherOp : Dec_AnchorOp<"gather", "gather", [Pure]> {
  let summary = "The table's row for each row's token";
  let description = "With `ids`, the table's row for each of those, side by side.";
  let arguments = (ins Dec_Weight:$table, Optional<Dec_Ids>:$ids);
  let results = (outs Dec_Rows:$result);
  let assemblyFormat = "$table (`at` $ids^)? attr-dict `:` functional-type(operands, results)";
}

def Dec_HashGatherOp : Dec_AnchorOp<"hash_gather", "hash_gather", [Pure]> {
  let summary = "For each head, the table's row that a hash of some of `tokens` names";
  let description = [{
    The heads are equal groups, which hash the first 2 tokens, the first 3, and so on to all. A
    head's row is `offsets[head] + (xor of tokens[k] * multipliers[k]) mod sizes[head]`. Those three
    hold integers, as `dec.parameter` does. The table stays in its file, and only the CPU reads it.
  }];
  let arguments = (ins Dec_Weight:$table, Dec_Rows:$tokens, Dec_Vector:$multipliers,
                       Dec_Vector:$sizes, Dec_Vector:$offsets);
  let results = (outs Dec_Rows:$result);
  let assemblyFormat = [{
    $table `,` $tokens `times` $multipliers `mod` $sizes `plus` $offsets attr-dict
    `:` functional-type(operands, results)
  }];
  let properties = "int64_t getHeads();";
}

def Dec_MatmulOp : Dec_AnchorOp<"matmul", "matvec", [Pure]> {
  let summary = "weight * input, for each row";
  let description = [{
    With `ids`, the input goes through each chosen expert and the results lie side by side. With
    `summed` too, slice k of the input goes through chosen expert k and the results are added.

    With `partial`, a negative id chooses nothing. Its slice of the result may hold anything or, with
    `summed`, its slice of the input is ignored.

    With `per_head`, slice k of the input goes through matrix k, and the results lie side by side.
  }];
  let arguments = (ins Dec_Weight:$weight, Dec_Rows:$input, Optional<Dec_Ids>:$ids,
                       UnitAttr:$summed, UnitAttr:$per_head, UnitAttr:$partial);
  let results = (outs Dec_Rows:$result);
  let assemblyFormat = [{
    $weight `,` $input (`experts` $ids^)? (`partial` $partial^)? (`summed` $summed^)?
    (`per_head` $per_head^)? attr-dict `:` functional-type(operands, results)
  }];
  let properties = canReduce;
}

def Dec_TopKOp : Dec_AnchorOp<"top_k", "top_k", [Pure]> {
  let summary = "The largest columns, largest first; with `softmax`, a softmax over them";
  let arguments = (ins Dec_Rows:$input, UnitAttr:$softmax);
  let results = (outs Dec_Ids:$ids, Dec_Rows:$values);
  let assemblyFormat = [{
    $input (`softmax` $softmax^)? attr-dict `:` functional-type(operands, results)
  }];
  let properties = !strconcat(canReduce, noEpilogue,
                              "bool storesBeforeRelease(::mlir::OpResult result);");
}

def Dec_FindCachedOp : Dec_AnchorOp<"find_cached", "find_cached",
    [AllTypesMatch<["ids", "places", "missed"]>]> {
  let summary = "Divides the chosen experts between the GPU's cache and the CPU";
  let description = [{
    An expert in the table has its place in `places`, and -1 - id in `missed`. Any other has -1 and
    its id.
  }];
  let arguments = (ins Dec_Ids:$ids, Dec_ExpertTable:$table);
  let results = (outs Dec_Ids:$places, Dec_Ids:$missed);
  let assemblyFormat = "$ids `in` $table attr-dict `:` type($ids) `,` qualified(type($table))";
  let hasVerifier = 0;
  let properties = noEpilogue;
}

def Dec_CollectOp : Dec_AnchorOp<"collect", "collect"> {
  let summary = "Every rank's `input`, side by side or, with `summed`, added in the ranks' order";
  let arguments = (ins Dec_Rows:$input, ConfinedAttr<I64Attr, [IntPositive]>:$ranks,
                       UnitAttr:$summed);
  let results = (outs Dec_Rows:$result);
  let assemblyFormat = [{
    $input `from` $ranks (`summed` $summed^)? attr-dict `:` functional-type(operands, results)
  }];
  let properties = noHooks;
}

def Dec_TopRunsOp : Dec_AnchorOp<"top_runs", "top_runs", [AllTypesMatch<["keys", "next"]>]> {
  let summary = "The whole runs of positions that suit each row's query best, in their order";
  let description = [{
    A row that completes a run stores its `key` as that run's. A run's score is the sum over the
    query's heads of max(0, head . key), and a tie goes to the earlier run. A row that has too few
    runs to choose among gives 0, 1, 2 and so on.
  }];
  let arguments = (ins Dec_RunKeys:$keys, Dec_Rows:$query, Dec_Rows:$key);
  let results = (outs Dec_Ids:$ids, Dec_RunKeys:$next);
  let assemblyFormat = [{
    $keys `query` $query `append` $key attr-dict `:` functional-type(operands, results)
  }];
  let properties = !strconcat(canReduce, getAccess, noEpilogue);
}

def Dec_AttentionOp : Dec_AnchorOp<"attention", "attention",
    [AttrSizedOperandSegments, AllTypesMatch<["cache", "next"]>]> {
  let summary = "Appends `key` and `value` to the cache, then attends with `query`";
  let description = [{
    The optional regions run for each query head and each position that the query sees. Both take
    the head, the query's position and the key's, as i32. `score` then takes the product of query
    and key, and yields what the softmax gets in its place. `mask` yields false to hide the key.
    They hold `arith`, `math` and reads of parameters or constants, in which `d0` is the head.

    `sinks` has a logit for each query head, which joins the softmax and has no value. A head whose
    keys are all hidden gives zeros. A latent cache takes no `value`.

    With `runs` from `dec.top_runs`, a row sees only those runs of `span` positions, and the
    positions after its last whole run.
  }];
  let arguments = (ins Dec_Cache:$cache, Optional<Dec_Rows>:$query, Optional<Dec_Rows>:$key,
                       Optional<Dec_Rows>:$value, Optional<Dec_Vector>:$sinks,
                       Optional<Dec_Ids>:$runs, DefaultValuedAttr<I64Attr, "1">:$span);
  let results = (outs Optional<Dec_Rows>:$result, Dec_Cache:$next);
  let regions = (region MaxSizedRegion<1>:$score, MaxSizedRegion<1>:$mask);
  let assemblyFormat = [{
    $cache (`query` $query^)? (`append` $key^)? (`,` $value^)? (`sinks` $sinks^)?
    (`runs` $runs^ `of` $span)? attr-dict
    `:` functional-type(operands, results) (`score` $score^)? (`mask` $mask^)?
  }];
  let hasRegionVerifier = 1;
  let properties = !strconcat(canReduce, getAccess, getEarlyAccess, [{
    bool takesEpilogue() { return bool(getQuery()); }
    /// The query's heads or, with no query, the cache's.
    int64_t getHeads();
  }]);
}

def Dec_RecurrenceOp : Dec_AnchorOp<"recurrence", "recurrence",
    [AllTypesMatch<["state", "next"]>, AllTypesMatch<["query", "key"]>,
     AllTypesMatch<["value", "result"]>]> {
  let summary = "S *= decay;  S += key (x) (rate ? rate * (value - key.S) : value);  query.S";
  let description = [{
    Value head h uses key head h / (heads / key heads) or, with `tiled`, h mod key heads.
  }];
  let arguments = (ins Dec_Recurrent:$state, Dec_Rows:$query, Dec_Rows:$key, Dec_Rows:$value,
                       Dec_Rows:$decay, Optional<Dec_Rows>:$rate, UnitAttr:$tiled);
  let results = (outs Dec_Rows:$result, Dec_Recurrent:$next);
  let assemblyFormat = [{
    $state `query` $query `key` $key `value` $value `decay` $decay (`rate` $rate^)?
    (`tiled` $tiled^)? attr-dict `:` functional-type(operands, results)
  }];
  let properties = !strconcat(canReduce, getAccess, getEarlyAccess);
}

def Dec_ExtendHeadOp : Dec_AnchorOp<"extend_head", "extend_head", [Pure]> {
  let summary = "Logits for the whole vocabulary, from `logits` for its first tokens";
  let description = [{
    For a drafter. A later token that is among the recent `tokens` of the row's sequence gets its
    row of `table` times `input`. The others get minus infinity.
  }];
  let arguments = (ins Dec_Rows:$logits, Dec_Weight:$table, Dec_Rows:$input, Dec_Tokens:$tokens);
  let results = (outs Dec_Rows:$result);
  let assemblyFormat = [{
    $logits `by` $table `,` $input `for` $tokens attr-dict `:` functional-type(operands, results)
  }];
  let properties = !strconcat(noEpilogue, noHooks);
}

def Dec_ProposeOp : Dec_AnchorOp<"propose", "sample"> {
  let summary = "A drafter's `dec.sample`, which foresees the model's draw and gives its runners-up";
  let description = [{
    The result is four tokens and then their scores. With `candidates`, column i of `scores` is for
    token `candidates[i]`.
  }];
  let arguments = (ins Dec_Rows:$scores, Dec_Sampler:$sampler, Dec_Tokens:$tokens,
                       Optional<Dec_Rows>:$candidates);
  let results = (outs Dec_Rows:$result);
  let assemblyFormat = [{
    $scores `with` $sampler `,` $tokens (`among` $candidates^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let properties = !strconcat(noEpilogue, noHooks, advancesRows);
}

def Dec_SampleOp : Dec_AnchorOp<"sample", "sample", [SameVariadicOperandSize]> {
  let summary = "Picks each row's next token and advances the row. With no sampler, by argmax";
  let arguments = (ins Dec_Rows:$logits, Optional<Dec_Sampler>:$sampler,
                       Optional<Dec_Tokens>:$tokens);
  let assemblyFormat = "$logits (`with` $sampler^ `,` $tokens)? attr-dict `:` type($logits)";
  let hasVerifier = 0;
  let properties = !strconcat(noEpilogue, noHooks, advancesRows, getAccess);
}

#endif
