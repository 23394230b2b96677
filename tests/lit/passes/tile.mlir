// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-merge-siblings --dec-fuse-epilogues --dec-fuse-prologues --dec-flatten-hooks --dec-outline-kernels --dec-tile=target=sm_89 -o %t
// RUN: FileCheck %s < %t
// RUN: sed 's/warps = [0-9]*/warps = 3/' %t | mlxcel-opt --dec-tile=target=sm_89 | FileCheck %s --check-prefix=EDITED
// RUN: sed 's/warps = [0-9]*/warps = 3/' %t | mlxcel-opt --dec-tile=target=sm_121 | FileCheck %s --check-prefix=OTHER

// CHECK: dec.kernel @matvec attributes {target = "sm_89", tiles = {{.*}}warps =
// EDITED: warps = 3 :
// OTHER: target = "sm_121"
// OTHER-NOT: warps = 3 :
dec.entry @one {
  %x = dec.input "x" : tensor<?x32xf32>
  %y_w = dec.weight "y" : !dec.weight<32 x 32, "bf16">
  %y = dec.matmul %y_w, %x : (!dec.weight<32 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x32xf32>
  dec.output "y", %y : tensor<?x32xf32>
}
