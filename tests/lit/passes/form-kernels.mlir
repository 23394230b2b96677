// RUN: mlxcel-opt %s --dec-form-kernels | FileCheck %s --check-prefixes=CHECK,ANCHORS
// RUN: mlxcel-opt %s --dec-form-kernels=maps | FileCheck %s --check-prefixes=CHECK,MAPS

// CHECK-LABEL: dec.entry @wraps
// CHECK: dec.fusion
// CHECK-NEXT: dec.matmul
// ANCHORS-NOT: dec.fusion
// MAPS: dec.fusion
// CHECK: dec.map
dec.entry @wraps {
  %x = dec.input "x" : tensor<?x32xf32>
  %y_w = dec.weight "y" : !dec.weight<32 x 32, "bf16">
  %y = dec.matmul %y_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %z = dec.map -> tensor<?x32xf32> {
    %e = dec.read %y : tensor<?x32xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  dec.output "z", %z : tensor<?x32xf32>
}
