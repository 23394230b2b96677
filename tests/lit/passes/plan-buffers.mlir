// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-merge-siblings --dec-fuse-epilogues --dec-fuse-prologues --dec-flatten-hooks --dec-outline-kernels --dec-plan-buffers -split-input-file -verify-diagnostics | FileCheck %s

// CHECK-LABEL: dec.entry @reuses_what_is_dead_but_no_input
// CHECK: at [0]
// CHECK: at [256]
// CHECK: at [0]
// CHECK: at [-1]
dec.entry @reuses_what_is_dead_but_no_input {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<32 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %b_w = dec.weight "b" : !dec.weight<32 x 32, "bf16">
  %b = dec.matmul %b_w, %a : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %c_w = dec.weight "c" : !dec.weight<32 x 32, "bf16">
  %c = dec.matmul %c_w, %b : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %y_w = dec.weight "y" : !dec.weight<32 x 32, "bf16">
  %y = dec.matmul %y_w, %c : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  dec.output "y", %y : tensor<?x32xf32>
}

// -----

dec.entry @keeps_cache_read_after_write {
  %x = dec.input "x" : tensor<?x16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  // expected-error @+1 {{a later launch reads the old one}}
  %a, %a_next = dec.attention %cache query %x append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %b, %b_next = dec.attention %a_next query %a : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %y, %y_next = dec.attention %cache query %b append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  dec.output "y", %y : tensor<?x16xf32>
}
