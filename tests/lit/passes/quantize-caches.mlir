// RUN: mlxcel-opt %s --dec-quantize-caches | FileCheck %s --implicit-check-not=f16
// RUN: mlxcel-opt %s --dec-form-kernels --dec-flatten-hooks --dec-outline-kernels --dec-quantize-caches | FileCheck %s --check-prefix=OUTLINED --implicit-check-not=f16
// RUN: not mlxcel-opt %s --dec-quantize-caches=format=q6_k 2>&1 | FileCheck %s --check-prefix=REFUSED

// CHECK: dec.state "paged" : !dec.cache<1 x 32, "q8_0">
// CHECK: dec.state "ring" : !dec.cache<1 x 32, "q8_0", window 8>
// CHECK: dec.state "edited" : !dec.cache<1 x 32, "q4_0">
// OUTLINED: dec.kernel
// OUTLINED-NEXT: ^bb0({{.*}}!dec.cache<1 x 32, "q8_0">
// REFUSED: a cache cannot hold 'q6_k'
!row = tensor<?x32xf32>
!paged = !dec.cache<1 x 32, "f16">
dec.entry @e {
  %x = dec.input "x" : !row
  %paged = dec.state "paged" : !paged
  %ring = dec.state "ring" : !dec.cache<1 x 32, "f16", window 8>
  %edited = dec.state "edited" : !dec.cache<1 x 32, "q4_0">
  %y, %next = dec.attention %paged query %x append %x, %x : (!paged, !row, !row, !row) -> (!row, !paged)
  dec.output "y", %y : !row
}
