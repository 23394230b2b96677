// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-merge-siblings --dec-fuse-epilogues --dec-fuse-prologues --dec-flatten-hooks --dec-outline-kernels | FileCheck %s

// Equal layers share a kernel; another format makes another.
// CHECK: dec.kernel @matvec {
// CHECK: dec.kernel @matvec_2 {
// CHECK-NOT: dec.kernel
// CHECK-LABEL: dec.entry @layers
// CHECK-COUNT-2: dec.launch @matvec(
// CHECK: dec.launch @matvec_2(
dec.entry @layers {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<32 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %b_w = dec.weight "b" : !dec.weight<32 x 32, "bf16">
  %b = dec.matmul %b_w, %a : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %y_w = dec.weight "y" : !dec.weight<32 x 32, "q8_0">
  %y = dec.matmul %y_w, %b : (!dec.weight<32 x 32, "q8_0">, tensor<?x32xf32>) -> tensor<?x32xf32>
  dec.output "y", %y : tensor<?x32xf32>
}
