// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-merge-siblings=explain -verify-diagnostics | FileCheck %s

// CHECK-LABEL: dec.entry @merges_across_formats
// CHECK: dec.fusion
// CHECK-NEXT: dec.matmul
// CHECK-NEXT: dec.matmul
// CHECK-NOT: dec.fusion
// CHECK: math.exp
dec.entry @merges_across_formats {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<8 x 32, "q4_0">
  %a = dec.matmul %a_w, %x : (!dec.weight<8 x 32, "q4_0">, tensor<?x32xf32>) -> tensor<?x8xf32>
  %c = dec.map -> tensor<?x8xf32> {
    %e = dec.read %a : tensor<?x8xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %b_w = dec.weight "b" : !dec.weight<16 x 32, "bf16">
  // expected-remark @+1 {{merged with a matmul}}
  %b = dec.matmul %b_w, %x : (!dec.weight<16 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x16xf32>
  dec.output "c", %c : tensor<?x8xf32>
  dec.output "b", %b : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @keeps_routed_apart
// CHECK-COUNT-3: dec.fusion
dec.entry @keeps_routed_apart {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<4 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<4 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x4xf32>
  %ids, %ids_p = dec.top_k %a softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %b_w = dec.weight "b" : !dec.weight<8 x 32, "bf16", experts 4>
  // expected-remark @+1 {{they are routed differently}}
  %b = dec.matmul %b_w, %x experts %ids : (!dec.weight<8 x 32, "bf16", experts 4>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  dec.output "b", %b : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @keeps_other_inputs_apart
// CHECK-COUNT-2: dec.fusion
dec.entry @keeps_other_inputs_apart {
  %x = dec.input "x" : tensor<?x32xf32>
  %y = dec.input "y" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<8 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  %b_w = dec.weight "b" : !dec.weight<8 x 32, "bf16">
  %b = dec.matmul %b_w, %y : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "a", %a : tensor<?x8xf32>
  dec.output "b", %b : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @leaves_room_for_operands
// CHECK-COUNT-2: dec.fusion
// CHECK-NOT: dec.fusion
dec.entry @leaves_room_for_operands {
  %x = dec.input "x" : tensor<?x32xf32>
  %w = dec.weight "w" : !dec.weight<8 x 32, "bf16">
  %y0 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y0", %y0 : tensor<?x8xf32>
  // expected-remark @+1 {{merged with}}
  %y1 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y1", %y1 : tensor<?x8xf32>
  // expected-remark @+1 {{merged with}}
  %y2 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y2", %y2 : tensor<?x8xf32>
  // expected-remark @+1 {{merged with}}
  %y3 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y3", %y3 : tensor<?x8xf32>
  // expected-remark @+1 {{merged with}}
  %y4 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y4", %y4 : tensor<?x8xf32>
  // expected-remark @+1 {{merged with}}
  %y5 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y5", %y5 : tensor<?x8xf32>
  // expected-remark @+1 {{merged with}}
  %y6 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y6", %y6 : tensor<?x8xf32>
  // expected-remark @+1 {{merged with}}
  %y7 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y7", %y7 : tensor<?x8xf32>
  // expected-remark @+1 {{merged with}}
  %y8 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y8", %y8 : tensor<?x8xf32>
  // expected-remark @+1 {{merged with}}
  %y9 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y9", %y9 : tensor<?x8xf32>
  // expected-remark @+1 {{no room for more operands}}
  %y10 = dec.matmul %w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y10", %y10 : tensor<?x8xf32>
}
