// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-merge-siblings --dec-fuse-epilogues=explain -verify-diagnostics | FileCheck %s

// CHECK-LABEL: dec.entry @gate_and_up
// CHECK: dec.fusion -> tensor<?x8xf32> {
// CHECK: math.exp
// CHECK: arith.mulf
// CHECK: dec.yield %{{.*}} : tensor
// CHECK-NOT: dec.fusion
dec.entry @gate_and_up {
  %x = dec.input "x" : tensor<?x32xf32>
  %g_w = dec.weight "g" : !dec.weight<8 x 32, "bf16">
  %g = dec.matmul %g_w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  %u_w = dec.weight "u" : !dec.weight<8 x 32, "bf16">
  %u = dec.matmul %u_w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  // expected-remark @+1 {{fused into the epilogue of matvec}}
  %a = dec.map -> tensor<?x8xf32> {
    %e = dec.read %g : tensor<?x8xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  // expected-remark @+1 {{fused into the epilogue of matvec}}
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %a : tensor<?x8xf32>
    %f = dec.read %u : tensor<?x8xf32>
    %r = arith.mulf %e, %f : f32
    dec.yield %r : f32
  }
  dec.output "y", %y : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @joins_two_matmuls
// CHECK: dec.fusion
// CHECK-COUNT-2: dec.matmul
// CHECK-NOT: dec.fusion
dec.entry @joins_two_matmuls {
  %x = dec.input "x" : tensor<?x32xf32>
  %z = dec.input "z" : tensor<?x64xf32>
  %a_w = dec.weight "a" : !dec.weight<8 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  %b_w = dec.weight "b" : !dec.weight<8 x 64, "bf16">
  %b = dec.matmul %b_w, %z : (!dec.weight<8 x 64, "bf16">, tensor<?x64xf32>) -> tensor<?x8xf32>
  // expected-remark @+1 {{fused into the epilogue of matvec}}
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %a : tensor<?x8xf32>
    %f = dec.read %b : tensor<?x8xf32>
    %r = arith.addf %e, %f : f32
    dec.yield %r : f32
  }
  dec.output "y", %y : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @residual_does_not_join_its_source
// CHECK-COUNT-2: dec.fusion
dec.entry @residual_does_not_join_its_source {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<32 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %b_w = dec.weight "b" : !dec.weight<32 x 32, "bf16">
  %b = dec.matmul %b_w, %a : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  // expected-remark @+1 {{fused into the epilogue of matvec}}
  %y = dec.map -> tensor<?x32xf32> {
    %e = dec.read %a : tensor<?x32xf32>
    %f = dec.read %b : tensor<?x32xf32>
    %r = arith.addf %e, %f : f32
    dec.yield %r : f32
  }
  dec.output "y", %y : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @not_a_reduction
// CHECK: dec.yield %{{.*}} : tensor
// CHECK: dec.reduce
dec.entry @not_a_reduction {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<32 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  // expected-remark @+1 {{it reduces over columns of other blocks}}
  %y = dec.rms_norm %a over 32 epsilon 1.0e-5 : tensor<?x32xf32>
  dec.output "y", %y : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @not_other_columns
// CHECK: dec.yield %{{.*}} : tensor
// CHECK: math.cos
dec.entry @not_other_columns {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<32 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  %y_f = dec.parameter "frequencies" : tensor<16xf32>
  // expected-remark @+1 {{it reads columns of other blocks}}
  %y = dec.rope %a, %y_f distance 8 : tensor<?x32xf32>, tensor<16xf32>
  dec.output "y", %y : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @not_other_rows
// CHECK: dec.yield %{{.*}} : tensor
// CHECK: dec.past
dec.entry @not_other_rows {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<16 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<16 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x16xf32>
  %history = dec.state "history" : !dec.history<16>
  %taps = dec.parameter "taps" : tensor<48xf32>
  // expected-remark @+1 {{it reads other rows}}
  %y, %next = dec.conv1d %a, %taps in %history : tensor<?x16xf32>, tensor<48xf32>, !dec.history<16>
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @not_after_top_k
// CHECK: dec.yield %{{.*}} : tensor
// CHECK: math.exp
dec.entry @not_after_top_k {
  %x = dec.input "x" : tensor<?x4xf32>
  %ids, %ids_p = dec.top_k %x softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  // expected-remark @+1 {{passes through no epilogue}}
  %y = dec.map -> tensor<?x2xf32> {
    %e = dec.read %ids_p : tensor<?x2xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  dec.output "y", %y : tensor<?x2xf32>
}

// CHECK-LABEL: dec.entry @not_round_other_work
// CHECK: dec.yield %{{.*}} : tensor
// CHECK: arith.addf
dec.entry @not_round_other_work {
  %x = dec.input "x" : tensor<?x32xf32>
  %a_w = dec.weight "a" : !dec.weight<32 x 32, "bf16">
  %a = dec.matmul %a_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  // expected-remark @+1 {{it reduces}}
  %n = dec.rms_norm %a over 32 epsilon 1.0e-5 : tensor<?x32xf32>
  // expected-remark @+1 {{other work must run in between}}
  %y = dec.map -> tensor<?x32xf32> {
    %e = dec.read %a : tensor<?x32xf32>
    %f = dec.read %n : tensor<?x32xf32>
    %r = arith.addf %e, %f : f32
    dec.yield %r : f32
  }
  dec.output "y", %y : tensor<?x32xf32>
}
