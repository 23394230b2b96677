// RUN: mlxcel-opt %s --dec-decompose | FileCheck %s

// CHECK-LABEL: dec.entry @norm_is_a_reduction
// CHECK: dec.reduce %{{.*}} over 16
// CHECK: math.rsqrt
dec.entry @norm_is_a_reduction {
  %x = dec.input "x" : tensor<?x64xf32>
  %y = dec.rms_norm %x over 16 epsilon 1.0e-5 : tensor<?x64xf32>
  dec.output "y", %y : tensor<?x64xf32>
}

// CHECK-LABEL: dec.entry @rope_reads_its_partner
// CHECK: dec.position
// CHECK: dec.read %{{.*}}(d0 + 8) mod 16
// CHECK: math.sin
dec.entry @rope_reads_its_partner {
  %x = dec.input "x" : tensor<?x32xf32>
  %y_f = dec.parameter "frequencies" : tensor<16xf32>
  %y = dec.rope %x, %y_f distance 8 : tensor<?x32xf32>, tensor<16xf32>
  dec.output "y", %y : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @rope_picks_each_columns_axis
// CHECK-DAG: dec.position {axis = 1 : i64}
// CHECK-DAG: dec.position {axis = 2 : i64}
// CHECK: arith.select
dec.entry @rope_picks_each_columns_axis {
  %x = dec.input "x" : tensor<?x32xf32>
  %f = dec.parameter "frequencies" : tensor<16xf32>
  %axes = dec.parameter "axes" : tensor<16xf32>
  %y = dec.rope %x, %f distance 8 axes %axes : tensor<16xf32> : tensor<?x32xf32>, tensor<16xf32>
  dec.output "y", %y : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @conv_reads_the_past
// CHECK: lag 2 in
// CHECK: lag 1 in
// CHECK-NOT: dec.past
dec.entry @conv_reads_the_past {
  %x = dec.input "x" : tensor<?x16xf32>
  %history = dec.state "history" : !dec.history<16>
  %taps = dec.parameter "taps" : tensor<48xf32>
  %y, %next = dec.conv1d %x, %taps in %history : tensor<?x16xf32>, tensor<48xf32>, !dec.history<16>
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @dilated_conv_skips_positions
// CHECK: lag 6 in
// CHECK-NEXT: dec.read
// CHECK: lag 3 in
// CHECK-NOT: dec.past
dec.entry @dilated_conv_skips_positions {
  %x = dec.input "x" : tensor<?x16xf32>
  %history = dec.state "history" : !dec.history<16>
  %taps = dec.parameter "taps" : tensor<48xf32>
  %y, %next = dec.conv1d %x, %taps in %history {dilation = 3} : tensor<?x16xf32>, tensor<48xf32>, !dec.history<16>
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @drops_unused_work_but_no_write_of_state
// CHECK-NOT: dec.matmul
// CHECK: dec.attention
dec.entry @drops_unused_work_but_no_write_of_state {
  %x = dec.input "x" : tensor<?x16xf32>
  %y_w = dec.weight "y" : !dec.weight<16 x 16, "bf16">
  %y = dec.matmul %y_w, %x : (!dec.weight<16 x 16, "bf16">, tensor<?x16xf32>) -> tensor<?x16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %a, %a_next = dec.attention %cache query %x append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
}
