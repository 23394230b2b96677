// RUN: mlxcel-opt %s -o %t.first && mlxcel-opt %t.first -o %t.second && diff %t.first %t.second
// RUN: FileCheck %s < %t.first
// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-merge-siblings --dec-fuse-epilogues --dec-fuse-prologues --dec-flatten-hooks --dec-outline-kernels --dec-tile --dec-plan-buffers -o %t.fused
// RUN: mlxcel-opt %t.fused -o %t.again && diff %t.fused %t.again

// CHECK-LABEL: dec.entry @every_op
// CHECK: dec.gather
// CHECK: dec.rms_norm
// CHECK: dec.rope
// CHECK: dec.attention
// CHECK: dec.conv1d
// CHECK: dec.recurrence
// CHECK: dec.top_k
// CHECK: dec.matmul
// CHECK: dec.sample
dec.entry @every_op {
  %x = dec.input "x" : tensor<?x16xf32>
  %d = dec.input "d" : tensor<?x2xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  %table = dec.weight "table" {first_row = 8 : i64} : !dec.weight<100 x 16, "bf16">
  %g = dec.gather %table : (!dec.weight<100 x 16, "bf16">) -> tensor<?x16xf32>
  %n = dec.rms_norm %g over 16 epsilon 1.0e-5 : tensor<?x16xf32>
  %t_f = dec.parameter "frequencies" : tensor<16xf32>
  %t = dec.rope %n, %t_f distance 8 : tensor<?x16xf32>, tensor<16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %a, %a_next = dec.attention %cache query %t append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %history = dec.state "history" : !dec.history<16>
  %taps = dec.parameter "taps" : tensor<48xf32>
  %c, %next = dec.conv1d %a, %taps in %history : tensor<?x16xf32>, tensor<48xf32>, !dec.history<16>
  %state = dec.state "state" : !dec.recurrent<2 x 8 x 8>
  %s, %s_next = dec.recurrence %state query %c key %c value %x decay %d : (!dec.recurrent<2 x 8 x 8>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x2xf32>) -> (tensor<?x16xf32>, !dec.recurrent<2 x 8 x 8>)
  %ids, %ids_p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %h_w = dec.weight "h" : !dec.weight<32 x 16, "bf16", experts 4>
  %h = dec.matmul %h_w, %s experts %ids : (!dec.weight<32 x 16, "bf16", experts 4>, tensor<?x16xf32>, tensor<?x2xi32>) -> tensor<?x64xf32>
  %y_w = dec.weight "y" : !dec.weight<16 x 32, "q4_0", experts 4>
  %y = dec.matmul %y_w, %h experts %ids summed : (!dec.weight<16 x 32, "q4_0", experts 4>, tensor<?x64xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  %sampler = dec.state "sampler" : !dec.sampler
  %tokens = dec.state "tokens" : !dec.tokens
  dec.sample %y with %sampler, %tokens : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @latent_and_sparse
// CHECK: dec.hash_gather %{{.*}} times %{{.*}} mod %{{.*}} plus
// CHECK: {transposed}
// CHECK: per_head
// CHECK: {lag = 3 : i64}
// CHECK: !dec.run_keys<32 per 4>
// CHECK: dec.top_runs
// CHECK: !dec.cache<latent 1 x 32, "f16">
// CHECK: runs %{{.*}} of 4
dec.entry @latent_and_sparse {
  %tokens = dec.input "recent" : tensor<?x2xf32>
  %k = dec.input "k" : tensor<?x32xf32>
  %table = dec.weight "ngrams" : !dec.weight<300000000 x 32, "bf16">
  %n = dec.parameter "n" {integers} : tensor<8xf32>
  %x = dec.hash_gather %table, %tokens times %n mod %n plus %n : (!dec.weight<300000000 x 32, "bf16">, tensor<?x2xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<?x64xf32>
  %w = dec.weight "w" {transposed} : !dec.weight<32 x 32, "bf16", experts 2>
  %q = dec.matmul %w, %x per_head : (!dec.weight<32 x 32, "bf16", experts 2>, tensor<?x64xf32>) -> tensor<?x64xf32>
  %f = dec.parameter "f" : tensor<32xf32>
  %turned = dec.rope %k, %f distance 16 {lag = 3} : tensor<?x32xf32>, tensor<32xf32>
  %keys = dec.state "index" : !dec.run_keys<32 per 4>
  %runs, %keys_next = dec.top_runs %keys query %q append %turned : (!dec.run_keys<32 per 4>, tensor<?x64xf32>, tensor<?x32xf32>) -> (tensor<?x8xi32>, !dec.run_keys<32 per 4>)
  %cache = dec.state "latents" : !dec.cache<latent 1 x 32, "f16">
  %y, %next = dec.attention %cache query %q append %k runs %runs of 4 : (!dec.cache<latent 1 x 32, "f16">, tensor<?x64xf32>, tensor<?x32xf32>, tensor<?x8xi32>) -> (tensor<?x64xf32>, !dec.cache<latent 1 x 32, "f16">)
  dec.output "y", %y : tensor<?x64xf32>
}
