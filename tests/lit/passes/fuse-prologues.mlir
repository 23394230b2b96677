// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-fuse-prologues=explain -verify-diagnostics | FileCheck %s

// CHECK-LABEL: dec.entry @norm_before_matvec
// CHECK: dec.fusion
// CHECK: dec.reduce
// CHECK: dec.matmul
// CHECK-NOT: dec.fusion
dec.entry @norm_before_matvec {
  %x = dec.input "x" : tensor<?x32xf32>
  // expected-remark @+1 {{fused into a hook of matvec}}
  %n = dec.rms_norm %x over 32 epsilon 1.0e-5 : tensor<?x32xf32>
  %y_w = dec.weight "y" : !dec.weight<8 x 32, "bf16">
  %y = dec.matmul %y_w, %n : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y", %y : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @head_norm_and_rope_before_attention
// CHECK: dec.fusion
// CHECK: dec.reduce
// CHECK: dec.attention
// CHECK-NOT: dec.fusion
dec.entry @head_norm_and_rope_before_attention {
  %q = dec.input "q" : tensor<?x32xf32>
  %k = dec.input "k" : tensor<?x16xf32>
  // expected-remark @+1 {{fused into a hook of attention}}
  %n = dec.rms_norm %q over 16 epsilon 1.0e-5 : tensor<?x32xf32>
  %t_f = dec.parameter "frequencies" : tensor<16xf32>
  // expected-remark @+1 {{fused into a hook of attention}}
  %t = dec.rope %n, %t_f distance 8 : tensor<?x32xf32>, tensor<16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %y, %y_next = dec.attention %cache query %t append %k, %k : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">)
  dec.output "y", %y : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @conv_before_recurrence
// CHECK: dec.fusion
// CHECK: dec.past
// CHECK: dec.recurrence
// CHECK-NOT: dec.fusion
dec.entry @conv_before_recurrence {
  %x = dec.input "x" : tensor<?x16xf32>
  %d = dec.input "d" : tensor<?x2xf32>
  %history = dec.state "history" : !dec.history<16>
  %taps = dec.parameter "taps" : tensor<48xf32>
  // expected-remark @+1 {{fused into a hook of recurrence}}
  %c, %next = dec.conv1d %x, %taps in %history : tensor<?x16xf32>, tensor<48xf32>, !dec.history<16>
  // expected-remark @+1 {{fused into a hook of recurrence}}
  %k = dec.rms_norm %c over 8 epsilon 1.0e-5 : tensor<?x16xf32>
  %state = dec.state "state" : !dec.recurrent<2 x 8 x 8>
  %y, %y_next = dec.recurrence %state query %k key %k value %c decay %d : (!dec.recurrent<2 x 8 x 8>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x2xf32>) -> (tensor<?x16xf32>, !dec.recurrent<2 x 8 x 8>)
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @stores_a_residual
// CHECK: dec.fusion -> tensor<?x32xf32>, tensor<?x8xf32>
// CHECK: math.exp
// CHECK-NOT: math.exp
dec.entry @stores_a_residual {
  %x = dec.input "x" : tensor<?x32xf32>
  // expected-remark @+1 {{fused into a hook of matvec}}
  %h = dec.map -> tensor<?x32xf32> {
    %e = dec.read %x : tensor<?x32xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %a_w = dec.weight "a" : !dec.weight<8 x 32, "bf16">
  %a = dec.matmul %a_w, %h : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  %b_w = dec.weight "b" : !dec.weight<8 x 32, "bf16">
  %b = dec.matmul %b_w, %h : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "a", %a : tensor<?x8xf32>
  dec.output "b", %b : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @repeats_a_view
// CHECK-COUNT-2: (d0 + 32)
dec.entry @repeats_a_view {
  %x = dec.input "x" : tensor<?x64xf32>
  // expected-remark @+1 {{fused into a hook of matvec}}
  %h = dec.map -> tensor<?x32xf32> {
    %r = dec.read %x[(d0) -> (d0 + 32)] : tensor<?x64xf32>
    dec.yield %r : f32
  }
  %a_w = dec.weight "a" : !dec.weight<8 x 32, "bf16">
  %a = dec.matmul %a_w, %h : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  %b_w = dec.weight "b" : !dec.weight<8 x 32, "bf16">
  %b = dec.matmul %b_w, %h : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "a", %a : tensor<?x8xf32>
  dec.output "b", %b : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @not_a_span_that_no_block_sees
// CHECK-COUNT-2: dec.fusion
// CHECK-NOT: dec.fusion
dec.entry @not_a_span_that_no_block_sees {
  %x = dec.input "x" : tensor<?x48xf32>
  // expected-remark @+1 {{no block sees runs of 24 columns whole}}
  %n = dec.rms_norm %x over 24 epsilon 1.0e-5 : tensor<?x48xf32>
  %y_w = dec.weight "y" : !dec.weight<8 x 48, "bf16">
  %y = dec.matmul %y_w, %n : (!dec.weight<8 x 48, "bf16">, tensor<?x48xf32>) -> tensor<?x8xf32>
  dec.output "y", %y : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @not_two_spans
// CHECK-COUNT-2: dec.fusion
// CHECK-NOT: dec.fusion
dec.entry @not_two_spans {
  %x = dec.input "x" : tensor<?x32xf32>
  // expected-remark @+1 {{already reduces over 32 columns}}
  %m = dec.rms_norm %x over 8 epsilon 1.0e-5 : tensor<?x32xf32>
  // expected-remark @+1 {{fused into a hook of }}
  %n = dec.rms_norm %m over 32 epsilon 1.0e-5 : tensor<?x32xf32>
  %y_w = dec.weight "y" : !dec.weight<8 x 32, "bf16">
  %y = dec.matmul %y_w, %n : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y", %y : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @not_across_runs
// CHECK-COUNT-2: dec.fusion
// CHECK-NOT: dec.fusion
dec.entry @not_across_runs {
  %x = dec.input "x" : tensor<?x32xf32>
  // expected-remark @+1 {{the hook reads across its runs}}
  %n = dec.rms_norm %x over 8 epsilon 1.0e-5 : tensor<?x32xf32>
  // expected-remark @+1 {{fused into a hook of }}
  %v = dec.map -> tensor<?x16xf32> {
    %r = dec.read %n[(d0) -> (d0 + 4)] : tensor<?x32xf32>
    dec.yield %r : f32
  }
  %y_w = dec.weight "y" : !dec.weight<8 x 16, "bf16">
  %y = dec.matmul %y_w, %v : (!dec.weight<8 x 16, "bf16">, tensor<?x16xf32>) -> tensor<?x8xf32>
  dec.output "y", %y : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @not_a_part_that_others_read_whole
// CHECK-COUNT-3: dec.fusion
dec.entry @not_a_part_that_others_read_whole {
  %x = dec.input "x" : tensor<?x32xf32>
  // expected-remark @+1 {{no input hook computes all of it}}
  %h = dec.map -> tensor<?x32xf32> {
    %e = dec.read %x : tensor<?x32xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  // expected-remark @+1 {{fused into a hook of }}
  %v = dec.map -> tensor<?x16xf32> {
    %r = dec.read %h[(d0) -> (d0 + 16)] : tensor<?x32xf32>
    dec.yield %r : f32
  }
  %a_w = dec.weight "a" : !dec.weight<8 x 16, "bf16">
  %a = dec.matmul %a_w, %v : (!dec.weight<8 x 16, "bf16">, tensor<?x16xf32>) -> tensor<?x8xf32>
  %b_w = dec.weight "b" : !dec.weight<8 x 32, "bf16">
  %b = dec.matmul %b_w, %h : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "a", %a : tensor<?x8xf32>
  dec.output "b", %b : tensor<?x8xf32>
}

// CHECK-LABEL: dec.entry @not_an_output
// CHECK-COUNT-2: dec.fusion
// CHECK-NOT: dec.fusion
dec.entry @not_an_output {
  %x = dec.input "x" : tensor<?x32xf32>
  // expected-remark @+1 {{it is an output}}
  %h = dec.map -> tensor<?x32xf32> {
    %e = dec.read %x : tensor<?x32xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %y_w = dec.weight "y" : !dec.weight<8 x 32, "bf16">
  %y = dec.matmul %y_w, %h : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
  dec.output "y", %y : tensor<?x8xf32>
  dec.output "h", %h : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @not_what_must_be_in_memory
// CHECK-COUNT-2: dec.fusion
// CHECK-NOT: dec.fusion
dec.entry @not_what_must_be_in_memory {
  %x = dec.input "x" : tensor<?x32xf32>
  // expected-remark @+1 {{the kernel needs it in memory}}
  %h = dec.map -> tensor<?x32xf32> {
    %e = dec.read %x : tensor<?x32xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  dec.sample %h : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @not_a_reduction_in_an_epilogue
// CHECK-COUNT-2: dec.fusion
// CHECK-NOT: dec.fusion
dec.entry @not_a_reduction_in_an_epilogue {
  %x = dec.input "x" : tensor<?x32xf32>
  // expected-remark @+1 {{an epilogue cannot reduce}}
  %n = dec.rms_norm %x over 32 epsilon 1.0e-5 : tensor<?x32xf32>
  %w = dec.weight "w" : !dec.weight<32 x 32, "bf16">
  %y = dec.fusion -> tensor<?x32xf32> {
    %a = dec.matmul %w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
    %s = dec.map -> tensor<?x32xf32> {
      %e = dec.read %a : tensor<?x32xf32>
      %f = dec.read %n : tensor<?x32xf32>
      %r = arith.addf %e, %f : f32
      dec.yield %r : f32
    }
    dec.yield %s : tensor<?x32xf32>
  }
  dec.output "y", %y : tensor<?x32xf32>
}

// Two norms side by side: reading their runs whole must not widen the index map for ever.
// CHECK-LABEL: dec.entry @joined_norms
// CHECK: dec.fusion
// CHECK-NOT: dec.fusion
dec.entry @joined_norms {
  %x = dec.input "x" : tensor<?x32xf32>
  // expected-remark @+1 {{fused into a hook of map}}
  %n = dec.rms_norm %x over 32 epsilon 1.0e-5 : tensor<?x32xf32>
  %y = dec.map -> tensor<?x64xf32> {
    %r = dec.read %n[(d0) -> (d0 mod 32)] : tensor<?x32xf32>
    dec.yield %r : f32
  }
  dec.output "y", %y : tensor<?x64xf32>
}
