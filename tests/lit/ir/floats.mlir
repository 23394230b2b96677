// RUN: mlxcel-opt %s | mlxcel-opt | FileCheck %s

// CHECK-LABEL: dec.entry @keeps_every_bit
// CHECK: dec.constant [0.316227764, -0.000000e+00, 1.401300e-45, 0xFF800000, 0x7FC12345]
dec.entry @keeps_every_bit {
  %c = dec.constant [0.316227764, -0.0, 1.0e-45, 0xFF800000, 0x7FC12345] : tensor<5xf32>
}

// CHECK-LABEL: dec.entry @reads_the_seven_digits_of_version_0_1_0
// CHECK: dec.constant [-1.000000e+00, -0.316227794, 0.000000e+00]
dec.entry @reads_the_seven_digits_of_version_0_1_0 {
  %c = dec.constant [-1.000000e+00, -3.162278e-01, 0.000000e+00] : tensor<3xf32>
}
