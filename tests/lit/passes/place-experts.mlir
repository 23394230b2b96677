// RUN: mlxcel-opt %s --dec-place-experts=layers=1 | FileCheck %s
// RUN: mlxcel-opt %s --dec-place-experts="layers=1 routing=false" | FileCheck %s --check-prefix=APART
// RUN: mlxcel-opt %s --dec-place-experts=layers=1 --dec-form-kernels --dec-fuse-routing --dec-fuse-epilogues=explain --dec-fuse-prologues=explain --dec-overlap-host 2>%t | FileCheck %s --check-prefix=FUSED
// RUN: FileCheck %s --check-prefix=REFUSED < %t

// CHECK: expert_layers = 2
// CHECK-LABEL: dec.entry @first_layer
// CHECK-NOT: dec.host
// CHECK: dec.top_k {{.*}} {dec.host}
// CHECK: dec.matmul {{.*}} {dec.host}
// CHECK: dec.map attributes {dec.host}
// CHECK: summed {dec.host}
// CHECK-NOT: dec.host

// APART-NOT: dec.top_k {{.*}} {dec.host}

// The dense matmul moves behind the experts, and does not take the sum.
// FUSED-LABEL: dec.entry @first_layer
// FUSED: dec.fusion attributes {dec.host}
// FUSED-NEXT: dec.top_k
// FUSED: dec.fusion attributes {dec.host}
// FUSED: summed
// FUSED: dec.fusion ->
// FUSED-NEXT: dec.matmul {{.*}} -> tensor<?x32xf32>
// FUSED-NEXT: dec.yield
// FUSED: dec.fusion ->
// FUSED-NEXT: dec.map

// REFUSED-DAG: one runs on the CPU and the other on the GPU
// REFUSED-DAG: the kernel would wait for the CPU
dec.entry @first_layer {
  %x = dec.input "x" : tensor<?x32xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  %shared_w = dec.weight "shared" : !dec.weight<32 x 32, "bf16">
  %shared = dec.matmul %shared_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %ids, %p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %up_w = dec.weight "up" : !dec.weight<8 x 32, "bf16", experts 4>
  %up = dec.matmul %up_w, %x experts %ids : (!dec.weight<8 x 32, "bf16", experts 4>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  %hidden = dec.map -> tensor<?x16xf32> {
    %e = dec.read %up : tensor<?x16xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %down_w = dec.weight "down" : !dec.weight<32 x 8, "bf16", experts 4>
  %down = dec.matmul %down_w, %hidden experts %ids summed : (!dec.weight<32 x 8, "bf16", experts 4>, tensor<?x16xf32>, tensor<?x2xi32>) -> tensor<?x32xf32>
  %y = dec.map -> tensor<?x32xf32> {
    %a = dec.read %down : tensor<?x32xf32>
    %b = dec.read %shared : tensor<?x32xf32>
    %r = arith.addf %a, %b : f32
    dec.yield %r : f32
  }
  dec.output "y", %y : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @second_layer_stays
// CHECK-NOT: dec.host
dec.entry @second_layer_stays {
  %x = dec.input "x" : tensor<?x32xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  %ids, %p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %w = dec.weight "other" : !dec.weight<8 x 32, "bf16", experts 4>
  %h = dec.matmul %w, %x experts %ids : (!dec.weight<8 x 32, "bf16", experts 4>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  dec.output "h", %h : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @first_layer_again
// CHECK: dec.matmul {{.*}} {dec.host}
dec.entry @first_layer_again {
  %x = dec.input "x" : tensor<?x32xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  %ids, %p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %w = dec.weight "up" : !dec.weight<8 x 32, "bf16", experts 4>
  %h = dec.matmul %w, %x experts %ids : (!dec.weight<8 x 32, "bf16", experts 4>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  dec.output "h", %h : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @a_hashed_table_goes_without_its_tokens
// CHECK-NOT: dec.host
// CHECK: dec.token
// CHECK: dec.hash_gather {{.*}} {dec.host}
dec.entry @a_hashed_table_goes_without_its_tokens {
  %tokens = dec.map -> tensor<?x2xf32> {
    %t = dec.token
    dec.yield %t : f32
  }
  %table = dec.weight "table" : !dec.weight<100 x 32, "bf16">
  %n = dec.parameter "n" {integers} : tensor<8xf32>
  %y = dec.hash_gather %table, %tokens times %n mod %n plus %n : (!dec.weight<100 x 32, "bf16">, tensor<?x2xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<?x64xf32>
  dec.output "y", %y : tensor<?x64xf32>
}
