// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-merge-siblings --dec-fuse-routing --dec-fuse-epilogues --dec-fuse-prologues --dec-flatten-hooks --dec-outline-kernels | mlxcel-opt | FileCheck %s

// The hooks go into the kernel as they are, and their parameters become its arguments.
// CHECK-LABEL: dec.kernel @attention
// CHECK: dec.attention {{.*}} sinks %arg{{.*}} score {
// CHECK: dec.read %arg{{.*}} : tensor<2xf32>
// CHECK: } mask {
// CHECK: arith.cmpi slt
// CHECK-LABEL: dec.entry @e
// CHECK-COUNT-1: dec.launch
// CHECK-NOT: dec.launch
dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  %slopes = dec.parameter "slopes" : tensor<2xf32>
  %s = dec.parameter "s" : tensor<2xf32>
  %y, %n = dec.attention %c query %q sinks %s : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>, tensor<2xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) score {
  ^bb0(%head: i32, %query: i32, %key: i32, %product: f32):
    %slope = dec.read %slopes : tensor<2xf32>
    %x = arith.mulf %product, %slope : f32
    dec.yield %x : f32
  } mask {
  ^bb0(%head: i32, %query: i32, %key: i32):
    %seen = arith.cmpi slt, %key, %query : i32
    dec.yield %seen : i1
  }
  dec.output "y", %y : tensor<?x32xf32>
}
