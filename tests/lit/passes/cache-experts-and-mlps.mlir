// RUN: mlxcel-opt %s --dec-place-experts="cache=true dense=1" | mlxcel-opt --dec-place-experts=cache=true | FileCheck %s

// CHECK-LABEL: dec.entry @cached
// CHECK: dec.top_k {{.*}} softmax :
// CHECK: dec.weight "up" {cached_in = "experts.0"}
// CHECK: %[[PLACES:.*]], %[[MISSED:.*]] = dec.find_cached
// CHECK-NEXT: experts %[[MISSED]] partial {dec.host}
// CHECK-NEXT: experts %[[PLACES]] partial :
// CHECK: experts %[[MISSED]] partial summed {dec.host}
// CHECK-NEXT: experts %[[PLACES]] partial summed :
// CHECK-NEXT: dec.map "add"
dec.entry @cached {
  %x = dec.input "x" : tensor<?x32xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  %ids, %p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %up_w = dec.weight "up" : !dec.weight<8 x 32, "bf16", experts 4>
  %up = dec.matmul %up_w, %x experts %ids : (!dec.weight<8 x 32, "bf16", experts 4>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  %down_w = dec.weight "down" : !dec.weight<32 x 8, "bf16", experts 4>
  %down = dec.matmul %down_w, %up experts %ids summed : (!dec.weight<32 x 8, "bf16", experts 4>, tensor<?x16xf32>, tensor<?x2xi32>) -> tensor<?x32xf32>
  dec.output "y", %down : tensor<?x32xf32>
}

// A sum over both experts' values needs them on one side.
// CHECK-LABEL: dec.entry @mixing_goes_to_the_cpu_whole
// CHECK-NOT: find_cached
// CHECK: summed {dec.host}
dec.entry @mixing_goes_to_the_cpu_whole {
  %x = dec.input "x" : tensor<?x32xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  %ids, %p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %up_w = dec.weight "other_up" : !dec.weight<8 x 32, "bf16", experts 4>
  %up = dec.matmul %up_w, %x experts %ids : (!dec.weight<8 x 32, "bf16", experts 4>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  %mixed = dec.map -> tensor<?x16xf32> {
    %a = dec.read %up : tensor<?x16xf32>
    %sum = dec.reduce %a over 16
    dec.yield %sum : f32
  }
  %down_w = dec.weight "other_down" : !dec.weight<32 x 8, "bf16", experts 4>
  %down = dec.matmul %down_w, %mixed experts %ids summed : (!dec.weight<32 x 8, "bf16", experts 4>, tensor<?x16xf32>, tensor<?x2xi32>) -> tensor<?x32xf32>
  dec.output "y", %down : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @only_the_first_mlp_goes
// CHECK-COUNT-2: dec.matmul {{.*}} {dec.host}
// CHECK-NOT: dec.host
dec.entry @only_the_first_mlp_goes {
  %x = dec.input "x" : tensor<?x32xf32>
  %up_w = dec.weight "up0" : !dec.weight<64 x 32, "bf16">
  %up = dec.matmul %up_w, %x : (!dec.weight<64 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x64xf32>
  %down_w = dec.weight "down0" : !dec.weight<32 x 64, "bf16">
  %down = dec.matmul %down_w, %up : (!dec.weight<32 x 64, "bf16">, tensor<?x64xf32>) -> tensor<?x32xf32>
  %up1_w = dec.weight "up1" : !dec.weight<64 x 32, "bf16">
  %up1 = dec.matmul %up1_w, %down : (!dec.weight<64 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x64xf32>
  %down1_w = dec.weight "down1" : !dec.weight<32 x 64, "bf16">
  %down1 = dec.matmul %down1_w, %up1 : (!dec.weight<32 x 64, "bf16">, tensor<?x64xf32>) -> tensor<?x32xf32>
  dec.output "y", %down1 : tensor<?x32xf32>
}
