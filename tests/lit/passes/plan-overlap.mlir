// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-fuse-prologues --dec-flatten-hooks --dec-outline-kernels --dec-plan-overlap -o %t
// RUN: FileCheck %s < %t

// It decides afresh, whatever the launches say, and leaves IR with no launches alone.
// RUN: sed 's/overlaps unless [[][0-9, ]*]/overlaps/' %t | mlxcel-opt --dec-plan-overlap | FileCheck %s
// RUN: mlxcel-opt %s -o %t.unfused && mlxcel-opt %s --dec-plan-overlap | diff - %t.unfused

// A finished dump of version 0.1.0 says nothing of overlap, and gets all of it.
// RUN: mlxcel-opt %S/../../released/0.1.0/final.mlir --dec-plan-overlap | FileCheck %s --check-prefix=OLD --implicit-check-not=unless
// OLD: dec.launch {{.*}} overlaps :

// CHECK-LABEL: dec.entry @overlaps_a_layer
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps :
dec.entry @overlaps_a_layer {
  %x = dec.input "x" : tensor<?x16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %q_w = dec.weight "q" : !dec.weight<16 x 16, "bf16">
  %q = dec.matmul %q_w, %x : (!dec.weight<16 x 16, "bf16">, tensor<?x16xf32>) -> tensor<?x16xf32>
  %a, %a_next = dec.attention %cache query %q append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %y_w = dec.weight "y" : !dec.weight<16 x 16, "bf16">
  %y = dec.matmul %y_w, %a : (!dec.weight<16 x 16, "bf16">, tensor<?x16xf32>) -> tensor<?x16xf32>
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @keeps_cache_read_after_write
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps unless [1] :
dec.entry @keeps_cache_read_after_write {
  %x = dec.input "x" : tensor<?x16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %a, %a_next = dec.attention %cache query %x append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %y, %y_next = dec.attention %a_next query %a : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @knows_a_state_by_its_name
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps unless [1] :
dec.entry @knows_a_state_by_its_name {
  %x = dec.input "x" : tensor<?x16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %again = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %a, %a_next = dec.attention %cache query %x append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %y, %y_next = dec.attention %again query %a : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @overlaps_two_caches
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps :
dec.entry @overlaps_two_caches {
  %x = dec.input "x" : tensor<?x16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %other = dec.state "other" : !dec.cache<1 x 16, "f16">
  %a, %a_next = dec.attention %cache query %x append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %y, %y_next = dec.attention %other query %a append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  dec.output "y", %y : tensor<?x16xf32>
}

// Keys are appended after the wait.
// CHECK-LABEL: dec.entry @overlaps_a_write_after_reads
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps :
dec.entry @overlaps_a_write_after_reads {
  %x = dec.input "x" : tensor<?x16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %a, %a_next = dec.attention %cache query %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %b, %b_next = dec.attention %a_next query %a : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %y, %y_next = dec.attention %b_next query %b append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  dec.output "y", %y : tensor<?x16xf32>
}

// A program that leaves out the matmul has the first two attentions side by side.
// CHECK-LABEL: dec.entry @lists_launches_further_back
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps unless [2] :
// CHECK: dec.launch {{.*}} overlaps unless [1, 3] :
dec.entry @lists_launches_further_back {
  %x = dec.input "x" : tensor<?x16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  %a, %a_next = dec.attention %cache query %x append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %b_w = dec.weight "b" : !dec.weight<16 x 16, "bf16">
  %b = dec.matmul %b_w, %x : (!dec.weight<16 x 16, "bf16">, tensor<?x16xf32>) -> tensor<?x16xf32>
  %c, %c_next = dec.attention %a_next query %a append %x, %x : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  %y, %y_next = dec.attention %c_next query %b : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>) -> (tensor<?x16xf32>, !dec.cache<1 x 16, "f16">)
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @keeps_recurrences_apart
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps unless [1] :
dec.entry @keeps_recurrences_apart {
  %x = dec.input "x" : tensor<?x16xf32>
  %d = dec.input "d" : tensor<?x2xf32>
  %state = dec.state "state" : !dec.recurrent<2 x 8 x 8>
  %a, %a_next = dec.recurrence %state query %x key %x value %x decay %d : (!dec.recurrent<2 x 8 x 8>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x2xf32>) -> (tensor<?x16xf32>, !dec.recurrent<2 x 8 x 8>)
  %y, %y_next = dec.recurrence %a_next query %a key %a value %a decay %d : (!dec.recurrent<2 x 8 x 8>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x2xf32>) -> (tensor<?x16xf32>, !dec.recurrent<2 x 8 x 8>)
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @keeps_history_read_after_write
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps unless [1] :
dec.entry @keeps_history_read_after_write {
  %x = dec.input "x" : tensor<?x16xf32>
  %history = dec.state "history" : !dec.history<16>
  %taps = dec.parameter "taps" : tensor<48xf32>
  %a, %a_next = dec.conv1d %x, %taps in %history : tensor<?x16xf32>, tensor<48xf32>, !dec.history<16>
  %y, %y_next = dec.conv1d %a, %taps in %a_next : tensor<?x16xf32>, tensor<48xf32>, !dec.history<16>
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @keeps_rows_read_after_sampling
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps unless [1] :
dec.entry @keeps_rows_read_after_sampling {
  %x = dec.input "x" : tensor<?x16xf32>
  dec.sample %x : tensor<?x16xf32>
  %y_w = dec.weight "y" : !dec.weight<16 x 16, "bf16">
  %y = dec.matmul %y_w, %x : (!dec.weight<16 x 16, "bf16">, tensor<?x16xf32>) -> tensor<?x16xf32>
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @overlaps_the_choice_of_experts
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps :
dec.entry @overlaps_the_choice_of_experts {
  %x = dec.input "x" : tensor<?x16xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  %ids, %p = dec.top_k %scores : (tensor<?x4xf32>) -> (tensor<?x1xi32>, tensor<?x1xf32>)
  %w = dec.weight "w" : !dec.weight<16 x 16, "bf16", experts 4>
  %y = dec.matmul %w, %x experts %ids : (!dec.weight<16 x 16, "bf16", experts 4>, tensor<?x16xf32>, tensor<?x1xi32>) -> tensor<?x16xf32>
  dec.output "y", %y : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @keeps_experts_chosen_on_the_cpu
// CHECK: dec.launch {{.*}} overlaps :
// CHECK: dec.launch {{.*}} overlaps unless [1] :
dec.entry @keeps_experts_chosen_on_the_cpu {
  %x = dec.input "x" : tensor<?x16xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  %ids, %p = dec.top_k %scores {dec.host} : (tensor<?x4xf32>) -> (tensor<?x1xi32>, tensor<?x1xf32>)
  %w = dec.weight "w" : !dec.weight<16 x 16, "bf16", experts 4>
  %y = dec.matmul %w, %x experts %ids : (!dec.weight<16 x 16, "bf16", experts 4>, tensor<?x16xf32>, tensor<?x1xi32>) -> tensor<?x16xf32>
  dec.output "y", %y : tensor<?x16xf32>
}
