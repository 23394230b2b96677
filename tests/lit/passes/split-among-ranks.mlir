// RUN: mlxcel-opt %s --dec-split-among-ranks="rank=1 ranks=2" | FileCheck %s
// RUN: mlxcel-opt %s --dec-split-among-ranks="rank=1 ranks=3" | FileCheck %s --check-prefix=THREE
// RUN: not mlxcel-opt %s --dec-form-kernels --dec-split-among-ranks 2>&1 | FileCheck %s --check-prefix=FUSED

// FUSED: only whole IR that is not yet fused can be split among ranks

// The gate and up projections are one matrix, of which the rank keeps two runs of rows.
// CHECK: rank = 1 : i64, ranks = 2
// CHECK-LABEL: dec.entry @mlp
// CHECK: dec.weight "gate_up" {row_share = array<i64: 128, 32, 64, 96, 128>} : !dec.weight<64 x 32
// CHECK: dec.map -> tensor<?x32xf32>
// CHECK: (d0 + 32)
// CHECK: dec.weight "down" {column_share = array<i64: 64, 32, 64>} : !dec.weight<32 x 32
// CHECK: dec.collect {{.*}} from 2 summed

// Three ranks cannot share two blocks of 32 columns.
// THREE-LABEL: dec.entry @mlp
// THREE-NOT: {{share|collect}}
// THREE-LABEL: dec.entry @one_key_head
dec.entry @mlp {
  %x = dec.input "x" : tensor<?x32xf32>
  %up_w = dec.weight "gate_up" : !dec.weight<128 x 32, "q8_0">
  %up = dec.matmul %up_w, %x : (!dec.weight<128 x 32, "q8_0">, tensor<?x32xf32>) -> tensor<?x128xf32>
  %hidden = dec.map -> tensor<?x64xf32> {
    %a = dec.read %up : tensor<?x128xf32>
    %b = dec.read %up[(d0) -> (d0 + 64)] : tensor<?x128xf32>
    %r = arith.mulf %a, %b : f32
    dec.yield %r : f32
  }
  %down_w = dec.weight "down" : !dec.weight<32 x 64, "q8_0">
  %down = dec.matmul %down_w, %hidden : (!dec.weight<32 x 64, "q8_0">, tensor<?x64xf32>) -> tensor<?x32xf32>
  dec.output "y", %down : tensor<?x32xf32>
}

// The query heads are split, and the key head that both use is replicated.
// CHECK-LABEL: dec.entry @one_key_head
// CHECK: dec.state "cache" : !dec.cache<1 x 16
// CHECK: dec.weight "q" {row_share = array<i64: 32, 16, 32>}
// CHECK: dec.weight "k" : !dec.weight<16 x 32
// CHECK: dec.attention {{.*}} -> (tensor<?x16xf32>
// CHECK: dec.collect
dec.entry @one_key_head {
  %x = dec.input "x" : tensor<?x32xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %q_w = dec.weight "q" : !dec.weight<32 x 32, "bf16">
  %q = dec.matmul %q_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %k_w = dec.weight "k" : !dec.weight<16 x 32, "bf16">
  %k = dec.matmul %k_w, %x : (!dec.weight<16 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x16xf32>
  %mixed, %next = dec.attention %cache query %q append %k, %k : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">)
  %o_w = dec.weight "o" : !dec.weight<32 x 32, "bf16">
  %o = dec.matmul %o_w, %mixed : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  dec.output "y", %o : tensor<?x32xf32>
}

// A norm over all the columns between two matmuls leaves nothing to split but the vocabulary.
// CHECK-LABEL: dec.entry @head
// CHECK: dec.weight "first" : !dec.weight<32 x 32
// CHECK: dec.weight "head" {row_share = array<i64: 100, 50, 100>}
// CHECK: dec.collect {{.*}} from 2 : (tensor<?x50xf32>) -> tensor<?x100xf32>
dec.entry @head {
  %x = dec.input "x" : tensor<?x32xf32>
  %first_w = dec.weight "first" : !dec.weight<32 x 32, "bf16">
  %first = dec.matmul %first_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %normed = dec.map -> tensor<?x32xf32> {
    %a = dec.read %first : tensor<?x32xf32>
    %sum = dec.reduce %a over 32
    %r = arith.divf %a, %sum : f32
    dec.yield %r : f32
  }
  %head_w = dec.weight "head" : !dec.weight<100 x 32, "bf16">
  %logits = dec.matmul %head_w, %normed : (!dec.weight<100 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x100xf32>
  dec.sample %logits : tensor<?x100xf32>
}
