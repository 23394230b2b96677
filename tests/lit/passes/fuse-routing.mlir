// RUN: mlxcel-opt %s --dec-decompose --dec-form-kernels --dec-fuse-routing=explain -verify-diagnostics | FileCheck %s

// CHECK-LABEL: dec.entry @joins_the_first_experts
// CHECK: dec.fusion
// CHECK-NEXT: dec.top_k
// CHECK-NEXT: dec.matmul
// CHECK: dec.fusion
// CHECK-NEXT: summed
dec.entry @joins_the_first_experts {
  %x = dec.input "x" : tensor<?x32xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  // expected-remark @+1 {{fused into the experts' kernel}}
  %ids, %ids_p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %h_w = dec.weight "h" : !dec.weight<8 x 32, "bf16", experts 4>
  %h = dec.matmul %h_w, %x experts %ids : (!dec.weight<8 x 32, "bf16", experts 4>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  %y_w = dec.weight "y" : !dec.weight<32 x 8, "bf16", experts 4>
  %y = dec.matmul %y_w, %h experts %ids summed : (!dec.weight<32 x 8, "bf16", experts 4>, tensor<?x16xf32>, tensor<?x2xi32>) -> tensor<?x32xf32>
  dec.output "y", %y : tensor<?x32xf32>
}

// CHECK-LABEL: dec.entry @stays_when_the_input_needs_it
// CHECK-COUNT-2: dec.fusion
dec.entry @stays_when_the_input_needs_it {
  %scores = dec.input "scores" : tensor<?x4xf32>
  // expected-remark @+1 {{other work must run in between}}
  %ids, %ids_p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %x = dec.map -> tensor<?x2xf32> {
    %e = dec.read %ids_p : tensor<?x2xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %h_w = dec.weight "h" : !dec.weight<8 x 2, "bf16", experts 4>
  %h = dec.matmul %h_w, %x experts %ids : (!dec.weight<8 x 2, "bf16", experts 4>, tensor<?x2xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  dec.output "h", %h : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @stays_when_it_is_the_input
// CHECK-COUNT-2: dec.fusion
dec.entry @stays_when_it_is_the_input {
  %scores = dec.input "scores" : tensor<?x4xf32>
  // expected-remark @+1 {{read the routing weights}}
  %ids, %ids_p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %h_w = dec.weight "h" : !dec.weight<8 x 2, "bf16", experts 4>
  %h = dec.matmul %h_w, %ids_p experts %ids : (!dec.weight<8 x 2, "bf16", experts 4>, tensor<?x2xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
  dec.output "h", %h : tensor<?x16xf32>
}

// CHECK-LABEL: dec.entry @stays_for_the_experts_biases
// CHECK-COUNT-2: dec.fusion
dec.entry @stays_for_the_experts_biases {
  %x = dec.input "x" : tensor<?x32xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  // expected-remark @+1 {{epilogue looks up by the ids}}
  %ids, %ids_p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %h_w = dec.weight "h" : !dec.weight<1 x 32, "bf16", experts 4>
  %h = dec.matmul %h_w, %x experts %ids : (!dec.weight<1 x 32, "bf16", experts 4>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x2xf32>
  %biases = dec.parameter "biases" : tensor<4xf32>
  %chosen = dec.map -> tensor<?x2xf32> {
    %id = dec.read %ids : tensor<?x2xi32>
    %b = dec.lookup %biases[%id] : tensor<4xf32>
    dec.yield %b : f32
  }
  %y = dec.map -> tensor<?x2xf32> {
    %a = dec.read %h : tensor<?x2xf32>
    %b = dec.read %chosen : tensor<?x2xf32>
    %sum = arith.addf %a, %b : f32
    dec.yield %sum : f32
  }
  dec.output "y", %y : tensor<?x2xf32>
}

// CHECK-LABEL: dec.entry @stays_for_biases_that_are_fused
// CHECK-COUNT-2: dec.fusion
dec.entry @stays_for_biases_that_are_fused {
  %x = dec.input "x" : tensor<?x32xf32>
  %scores = dec.input "scores" : tensor<?x4xf32>
  // expected-remark @+1 {{hooks look up by the ids}}
  %ids, %ids_p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %h_w = dec.weight "h" : !dec.weight<1 x 32, "bf16", experts 4>
  %biases = dec.parameter "biases" : tensor<4xf32>
  %y = dec.fusion -> tensor<?x2xf32> {
    %h = dec.matmul %h_w, %x experts %ids : (!dec.weight<1 x 32, "bf16", experts 4>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x2xf32>
    %biased = dec.map -> tensor<?x2xf32> {
      %a = dec.read %h : tensor<?x2xf32>
      %id = dec.read %ids : tensor<?x2xi32>
      %b = dec.lookup %biases[%id] : tensor<4xf32>
      %sum = arith.addf %a, %b : f32
      dec.yield %sum : f32
    }
    dec.yield %biased : tensor<?x2xf32>
  }
  dec.output "y", %y : tensor<?x2xf32>
}

// CHECK-LABEL: dec.entry @stays_with_no_experts
// CHECK: dec.fusion
// CHECK-NOT: dec.fusion
dec.entry @stays_with_no_experts {
  %scores = dec.input "scores" : tensor<?x4xf32>
  // expected-remark @+1 {{it routes no matmul}}
  %ids, %ids_p = dec.top_k %scores softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  dec.output "ids_p", %ids_p : tensor<?x2xf32>
}
