// RUN: mlxcel-opt %s -split-input-file -verify-diagnostics

dec.entry @e {
  // expected-error @+1 {{unknown weight format 'q9'}}
  %w = dec.weight "w" : !dec.weight<8 x 32, "q9">
}

// -----

dec.entry @e {
  // expected-error @+1 {{q4_k needs a multiple of 256 columns, found 32}}
  %w = dec.weight "w" : !dec.weight<8 x 32, "q4_k">
}

// -----

dec.entry @e {
  // expected-error @+1 {{a weight's sizes must be from 1}}
  %w = dec.weight "w" : !dec.weight< 0 x 32, "bf16">
}

// -----

dec.entry @e {
  // expected-error @+1 {{a cache holds f16, q8_0 or q4_0}}
  %c = dec.state "c" : !dec.cache<1 x 8, "q6_k">
}

// -----

dec.entry @e {
  // expected-error @+1 {{a cache's sizes}}
  %c = dec.state "c" : !dec.cache<1 x -8, "f16">
}

// -----

dec.entry @e {
  // expected-error @+1 {{a recurrent state's sizes}}
  %c = dec.state "c" : !dec.recurrent<1 x 8 x -1>
}

// -----

dec.entry @e {
  // expected-error @+1 {{expected 2 columns, found 3}}
  %c = dec.constant [1.0, 2.0] : tensor<3xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x8xf32>
  // expected-error @+1 {{writes 'x', which is in use}}
  dec.output "x", %x : tensor<?x8xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x8xf32>
  // expected-error @+1 {{in no other buffer}}
  dec.output "y", %x : tensor<?x8xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    // expected-error @+1 {{reads column 8 of 8}}
    %r = dec.read %x[(d0) -> (d0 + 1)] : tensor<?x8xf32>
    dec.yield %r : f32
  }
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    // expected-error @+1 {{with positive constants}}
    %r = dec.read %x[(d0) -> (7 - d0)] : tensor<?x8xf32>
    dec.yield %r : f32
  }
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %x : tensor<?x8xf32>
    // expected-error @+1 {{span 3 does not divide 8 columns}}
    %r = dec.reduce %e over 3
    dec.yield %r : f32
  }
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %x : tensor<?x8xf32>
    %f = dec.reduce %e over 2
    // expected-error @+1 {{the same span}}
    %r = dec.reduce max %f over 4
    dec.yield %r : f32
  }
}

// -----

dec.entry @e {
  %y = dec.map -> tensor<?x8xf32> {
    // expected-error @+1 {{must give f32, i32 or i1}}
    %d = arith.constant 1.0 : f64
    %r = dec.position
    dec.yield %r : f32
  }
}

// -----

dec.entry @e {
  // expected-error @+1 {{one value for each result}}
  %y = dec.map -> tensor<?x8xf32> {
    dec.yield
  }
}

// -----

dec.entry @e {
  // expected-error @+1 {{results of one width}}
  %y:2 = dec.map -> tensor<?x8xf32>, tensor<?x4xf32> {
    dec.yield
  }
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x16xf32>
  %h = dec.state "h" : !dec.history<16>
  %y = dec.map -> tensor<?x16xf32> {
    // expected-error @+1 {{lag must be from 1 to 9}}
    %r = dec.past %x lag 10 in %h : tensor<?x16xf32>, !dec.history<16>
    dec.yield %r : f32
  }
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x16xf32>
  %y_f = dec.parameter "frequencies" : tensor<16xf32>
  // expected-error @+1 {{does not fit a head of 16}}
  %y = dec.rope %x, %y_f distance 9 : tensor<?x16xf32>, tensor<16xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x16xf32>
  %f = dec.parameter "frequencies" : tensor<16xf32>
  %axes = dec.parameter "axes" : tensor<8xf32>
  // expected-error @+1 {{axes}}
  %y = dec.rope %x, %f distance 8 axes %axes : tensor<8xf32> : tensor<?x16xf32>, tensor<16xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x16xf32>
  %history = dec.state "history" : !dec.history<16>
  %taps = dec.parameter "taps" : tensor<50xf32>
  // expected-error @+1 {{weights a channel}}
  %y, %next = dec.conv1d %x, %taps in %history : tensor<?x16xf32>, tensor<50xf32>, !dec.history<16>
}

// -----

dec.entry @e {
  %w = dec.weight "w" : !dec.weight<8 x 8, "bf16", experts 2>
  // expected-error @+1 {{needs a single matrix}}
  %y = dec.gather %w : (!dec.weight<8 x 8, "bf16", experts 2>) -> tensor<?x8xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x16xf32>
  %y_w = dec.weight "y" : !dec.weight<8 x 32, "bf16">
  // expected-error @+1 {{input: expected 32 columns, found 16}}
  %y = dec.matmul %y_w, %x : (!dec.weight<8 x 32, "bf16">, tensor<?x16xf32>) -> tensor<?x8xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %y_w = dec.weight "y" : !dec.weight<8 x 32, "bf16">
  // expected-error @+1 {{needs the ids}}
  %y = dec.matmul %y_w, %x summed : (!dec.weight<8 x 32, "bf16">, tensor<?x32xf32>) -> tensor<?x8xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %s = dec.input "s" : tensor<?x4xf32>
  %ids, %ids_p = dec.top_k %s softmax : (tensor<?x4xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  %y_w = dec.weight "y" : !dec.weight<8 x 32, "bf16", experts 3>
  // expected-error @+1 {{router: expected 3 columns, found 4}}
  %y = dec.matmul %y_w, %x experts %ids : (!dec.weight<8 x 32, "bf16", experts 3>, tensor<?x32xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
}

// -----

dec.entry @e {
  %s = dec.input "s" : tensor<?x4xf32>
  // expected-error @+1 {{cannot choose 5 of 4}}
  %ids, %ids_p = dec.top_k %s softmax : (tensor<?x4xf32>) -> (tensor<?x5xi32>, tensor<?x5xf32>)
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x24xf32>
  %k = dec.input "k" : tensor<?x16xf32>
  %cache = dec.state "cache" : !dec.cache<1 x 16, "f16">
  // expected-error @+1 {{key width 16 does not divide 24}}
  %y, %y_next = dec.attention %cache query %q append %k, %k : (!dec.cache<1 x 16, "f16">, tensor<?x24xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> (tensor<?x24xf32>, !dec.cache<1 x 16, "f16">)
}

// -----

dec.entry @e {
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  // expected-error @+1 {{needs a query with a result}}
  %n = dec.attention %c : (!dec.cache<1 x 16, "f16">) -> !dec.cache<1 x 16, "f16">
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x16xf32>
  %d = dec.input "d" : tensor<?x2xf32>
  %state = dec.state "state" : !dec.recurrent<3 x 8 x 8>
  // expected-error @+1 {{2 key heads do not divide 3}}
  %y, %y_next = dec.recurrence %state query %x key %x value %x decay %d : (!dec.recurrent<3 x 8 x 8>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x2xf32>) -> (tensor<?x16xf32>, !dec.recurrent<3 x 8 x 8>)
}

// -----

dec.entry @e {
  // expected-error @+1 {{names no kernel}}
  dec.launch @k() : () -> ()
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  %h = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %a = dec.matmul %w, %h : (!dec.weight<8 x 24, "bf16">, tensor<?x24xf32>) -> tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %a : tensor<?x8xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  dec.yield %y : tensor<?x8xf32>
}
dec.entry @e {
  // expected-error @+1 {{has other types than}}
  dec.launch @k() : () -> ()
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  // expected-error @+1 {{needs the first result of an input hook}}
  %a = dec.matmul %w, %x : (!dec.weight<8 x 24, "bf16">, tensor<?x24xf32>) -> tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %a : tensor<?x8xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  dec.yield %y : tensor<?x8xf32>
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  %h = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = dec.reduce %e over 12
    dec.yield %r : f32
  }
  // expected-error @+1 {{cannot reduce over 12 columns}}
  %a = dec.matmul %w, %h : (!dec.weight<8 x 24, "bf16">, tensor<?x24xf32>) -> tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %a : tensor<?x8xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  dec.yield %y : tensor<?x8xf32>
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  %h = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  // expected-error @+1 {{must pass each result to one epilogue}}
  %a = dec.matmul %w, %h : (!dec.weight<8 x 24, "bf16">, tensor<?x24xf32>) -> tensor<?x8xf32>
  dec.yield %a : tensor<?x8xf32>
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  %h = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %a = dec.matmul %w, %h : (!dec.weight<8 x 24, "bf16">, tensor<?x24xf32>) -> tensor<?x8xf32>
  // expected-error @+1 {{is an epilogue, and cannot reduce}}
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %a : tensor<?x8xf32>
    %r = dec.reduce %e over 8
    dec.yield %r : f32
  }
  dec.yield %y : tensor<?x8xf32>
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  %h = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %a = dec.matmul %w, %h : (!dec.weight<8 x 24, "bf16">, tensor<?x24xf32>) -> tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    // expected-error @+1 {{its own column of the anchor's result}}
    %r = dec.read %a[(d0) -> (d0 mod 2)] : tensor<?x8xf32>
    dec.yield %r : f32
  }
  dec.yield %y : tensor<?x8xf32>
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  %h = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %a = dec.matmul %w, %h : (!dec.weight<8 x 24, "bf16">, tensor<?x24xf32>) -> tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %a : tensor<?x8xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  // expected-error @+1 {{is no hook of the kernel's anchor}}
  %z = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  dec.yield %y : tensor<?x8xf32>
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  // expected-error @+1 {{cannot share a kernel}}
  %g = dec.gather %w : (!dec.weight<8 x 24, "bf16">) -> tensor<?x24xf32>
  %h = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  %a = dec.matmul %w, %h : (!dec.weight<8 x 24, "bf16">, tensor<?x24xf32>) -> tensor<?x8xf32>
  %y = dec.map -> tensor<?x8xf32> {
    %e = dec.read %a : tensor<?x8xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  dec.yield %y : tensor<?x8xf32>
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  // expected-error @+1 {{neither an anchor nor a map}}
  %y = dec.rms_norm %x over 24 epsilon 1.0e-5 : tensor<?x24xf32>
  dec.yield %y : tensor<?x24xf32>
}

// -----

dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  %h = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  // expected-error @+1 {{takes no hook for operand 0}}
  dec.sample %h : tensor<?x24xf32>
  dec.yield 
}

// -----

// expected-error @+1 {{must yield values that it computes}}
dec.kernel @k {
^bb0(%w: !dec.weight<8 x 24, "bf16">, %x: tensor<?x24xf32>):
  %h = dec.map -> tensor<?x24xf32> {
    %e = dec.read %x : tensor<?x24xf32>
    %r = math.exp %e : f32
    dec.yield %r : f32
  }
  dec.yield %x : tensor<?x24xf32>
}

// -----

dec.entry @e {
  // expected-error @+1 {{can only be inside a map}}
  %c = arith.constant dense<1.0> : tensor<8xf32>
}

// -----

dec.entry @e {
  %t = dec.input "t" : tensor<?x3xf32>
  %w = dec.weight "w" : !dec.weight<9 x 32, "bf16">
  %n = dec.parameter "n" {integers} : tensor<12xf32>
  // expected-error @+1 {{cannot share 3 heads among the hashes of 2 to 3 tokens}}
  %y = dec.hash_gather %w, %t times %n mod %n plus %n : (!dec.weight<9 x 32, "bf16">, tensor<?x3xf32>, tensor<12xf32>, tensor<12xf32>, tensor<12xf32>) -> tensor<?x32xf32>
}

// -----

dec.entry @e {
  %t = dec.input "t" : tensor<?x2xf32>
  %w = dec.weight "w" : !dec.weight<9 x 32, "bf16">
  %n = dec.parameter "n" {integers} : tensor<4xf32>
  // expected-error @+1 {{multipliers: expected 8 columns, found 4}}
  %y = dec.hash_gather %w, %t times %n mod %n plus %n : (!dec.weight<9 x 32, "bf16">, tensor<?x2xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<?x32xf32>
}

// -----

dec.entry @e {
  %w = dec.weight "w" : !dec.weight<5000000 x 32, "bf16">
  // expected-error @+1 {{takes a table of up to 4194304 rows}}
  %y = dec.gather %w : (!dec.weight<5000000 x 32, "bf16">) -> tensor<?x32xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %h = dec.state "h" : !dec.history<32>
  %taps = dec.parameter "taps" : tensor<128xf32>
  // expected-error @+1 {{needs 1 to 3 weights a channel}}
  %y, %next = dec.conv1d %x, %taps in %h {dilation = 4} : tensor<?x32xf32>, tensor<128xf32>, !dec.history<32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x16xf32>
  %y = dec.map -> tensor<?x16xf32> {
    // expected-error @+1 {{lag must be from 1 to 63}}
    %r = dec.earlier %x lag 0 : tensor<?x16xf32>
    dec.yield %r : f32
  }
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x16xf32>
  %tokens = dec.input "tokens" : tensor<?x8xf32>
  %sampler = dec.state "sampler" : !dec.sampler
  %text = dec.state "tokens" : !dec.tokens
  // expected-error @+1 {{candidates: expected 16 columns, found 8}}
  %p = dec.propose %x with %sampler, %text among %tokens : (tensor<?x16xf32>, !dec.sampler, !dec.tokens, tensor<?x8xf32>) -> tensor<?x8xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x16xf32>
  %sampler = dec.state "sampler" : !dec.sampler
  %text = dec.state "tokens" : !dec.tokens
  // expected-error @+1 {{result: expected 8 columns, found 2}}
  %p = dec.propose %x with %sampler, %text : (tensor<?x16xf32>, !dec.sampler, !dec.tokens) -> tensor<?x2xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %w = dec.weight "w" : !dec.weight<16 x 32, "bf16">
  %text = dec.state "tokens" : !dec.tokens
  // expected-error @+1 {{cannot extend 32 logits to 16}}
  %y = dec.extend_head %x by %w, %x for %text : (tensor<?x32xf32>, !dec.weight<16 x 32, "bf16">, tensor<?x32xf32>, !dec.tokens) -> tensor<?x16xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x8xf32>
  %w = dec.weight "w" : !dec.weight<16 x 32, "bf16">
  %text = dec.state "tokens" : !dec.tokens
  // expected-error @+1 {{input: expected 32 columns, found 8}}
  %y = dec.extend_head %x by %w, %x for %text : (tensor<?x8xf32>, !dec.weight<16 x 32, "bf16">, tensor<?x8xf32>, !dec.tokens) -> tensor<?x16xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x2048xf32>
  %w = dec.weight "w" : !dec.weight<8 x 2048, "bf16", experts 2048>
  %ids, %values = dec.top_k %x : (tensor<?x2048xf32>) -> (tensor<?x2xi32>, tensor<?x2xf32>)
  // expected-error @+1 {{takes a router of up to 1024 experts}}
  %y = dec.matmul %w, %x experts %ids : (!dec.weight<8 x 2048, "bf16", experts 2048>, tensor<?x2048xf32>, tensor<?x2xi32>) -> tensor<?x16xf32>
}

// -----

dec.entry @e {
  // expected-error @+1 {{needs a share whose runs are in order, and hold 8}}
  %w = dec.weight "w" {row_share = array<i64: 16, 8, 12>} : !dec.weight<8 x 32, "bf16">
}

// -----

dec.entry @e {
  // expected-error @+1 {{can share its columns only in blocks of 32}}
  %w = dec.weight "w" {column_share = array<i64: 64, 16, 48>} : !dec.weight<8 x 32, "q8_0">
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x8xf32>
  // expected-error @+1 {{result: expected 16 columns, found 8}}
  %all = dec.collect %x from 2 : (tensor<?x8xf32>) -> tensor<?x8xf32>
}
