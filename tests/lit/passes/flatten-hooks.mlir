// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-merge-siblings --dec-fuse-epilogues --dec-fuse-prologues --dec-flatten-hooks | FileCheck %s

// CHECK-LABEL: dec.entry @shares_the_norm_of_a_rope_pair
// CHECK: dec.map "rms_norm rope"
// CHECK: dec.reduce
// CHECK-NOT: dec.reduce
// CHECK: dec.attention
dec.entry @shares_the_norm_of_a_rope_pair {
  %q = dec.input "q" : tensor<?x32xf32>
  %k = dec.input "k" : tensor<?x16xf32>
  %n = dec.rms_norm %q over 16 epsilon 1.0e-5 : tensor<?x32xf32>
  %t_f = dec.parameter "frequencies" : tensor<16xf32>
  %t = dec.rope %n, %t_f distance 8 : tensor<?x32xf32>, tensor<16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %y, %y_next = dec.attention %cache query %t append %k, %k : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">)
  dec.output "y", %y : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @composes_views
// CHECK: dec.map
// CHECK-NEXT: (d0 * 2 + 32)
// CHECK-NEXT: dec.yield
dec.entry @composes_views {
  %x = dec.input "x" : tensor<?x64xf32>
  %a = dec.map -> tensor<?x32xf32> {
    %r = dec.read %x[(d0) -> (d0 + 32)] : tensor<?x64xf32>
    dec.yield %r : f32
  }
  %b = dec.map -> tensor<?x16xf32> {
    %r = dec.read %a[(d0) -> (d0 * 2)] : tensor<?x32xf32>
    dec.yield %r : f32
  }
  %y_w = dec.weight "y" : !dec.weight<8 x 16, "bf16">
  %y = dec.matmul %y_w, %b : (!dec.weight<8 x 16, "bf16">, tensor<?x16xf32>) -> tensor<?x8xf32>
  dec.output "y", %y : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @keeps_unrelated_results_apart
// CHECK-COUNT-2: dec.matmul
// CHECK-COUNT-2: dec.map -> tensor<?x8xf32> {
dec.entry @keeps_unrelated_results_apart {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<8 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  %b_w = dec.weight "b" : !dec.weight<8 x 32, "bf16">
  %b = dec.matmul %b_w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "a", %a : tensor<?x8xf32>
  dec.output "b", %b : tensor<?x8xf32>
}
