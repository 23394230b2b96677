// RUN: mlxcel-opt %s -split-input-file -verify-diagnostics

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  %s = dec.parameter "s" : tensor<3xf32>
  // expected-error @+1 {{sinks: expected 2 columns, found 3}}
  %y, %n = dec.attention %c query %q sinks %s : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>, tensor<3xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">)
}

// -----

dec.entry @e {
  %k = dec.input "k" : tensor<?x16xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  %s = dec.parameter "s" : tensor<1xf32>
  // expected-error @+1 {{needs a query for its sinks, score or mask}}
  %n = dec.attention %c append %k, %k sinks %s : (!dec.cache<1 x 16, "f16">, tensor<?x16xf32>, tensor<?x16xf32>, tensor<1xf32>) -> !dec.cache<1 x 16, "f16">
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  // expected-error @+1 {{needs a score whose arguments are 'i32', 'i32', 'i32', 'f32'}}
  %y, %n = dec.attention %c query %q : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) score {
  ^bb0(%product: f32):
    dec.yield %product : f32
  }
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  // expected-error @+1 {{needs a mask whose arguments are 'i32', 'i32', 'i32'}}
  %y, %n = dec.attention %c query %q : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) mask {
  ^bb0(%seen: i1):
    dec.yield %seen : i1
  }
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  // expected-error @+1 {{needs a score that yields one 'f32'}}
  %y, %n = dec.attention %c query %q : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) score {
  ^bb0(%head: i32, %query: i32, %key: i32, %product: f32):
    dec.yield %key : i32
  }
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  // expected-error @+1 {{needs a mask that yields one 'i1'}}
  %y, %n = dec.attention %c query %q : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) mask {
  ^bb0(%head: i32, %query: i32, %key: i32):
    dec.yield
  }
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  %y, %n = dec.attention %c query %q : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) score {
  ^bb0(%head: i32, %query: i32, %key: i32, %product: f32):
    // expected-error @+1 {{cannot be in a score, which reads only parameters and constants}}
    %x = dec.read %q : tensor<?x32xf32>
    dec.yield %x : f32
  }
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  %y, %n = dec.attention %c query %q : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) score {
  ^bb0(%head: i32, %query: i32, %key: i32, %product: f32):
    // expected-error @+1 {{cannot be in a score, which reads only parameters and constants}}
    %x = dec.rms_norm %q over 32 epsilon 1.0 : tensor<?x32xf32>
    dec.yield %product : f32
  }
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  %y, %n = dec.attention %c query %q : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) score {
  ^bb0(%head: i32, %query: i32, %key: i32, %product: f32):
    // expected-error @+1 {{expects parent op 'dec.map'}}
    %x = dec.reduce %product over 2
    dec.yield %x : f32
  }
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  %y, %n = dec.attention %c query %q : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) mask {
  ^bb0(%head: i32, %query: i32, %key: i32):
    // expected-error @+1 {{in a mask must give f32, i32 or i1}}
    %wide = arith.extsi %key : i32 to i64
    %seen = arith.cmpi eq, %wide, %wide : i64
    dec.yield %seen : i1
  }
}

// -----

dec.entry @e {
  %q = dec.input "q" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<1 x 16, "f16">
  %p = dec.parameter "p" : tensor<1xf32>
  %y, %n = dec.attention %c query %q : (!dec.cache<1 x 16, "f16">, tensor<?x32xf32>) -> (tensor<?x32xf32>, !dec.cache<1 x 16, "f16">) score {
  ^bb0(%head: i32, %query: i32, %key: i32, %product: f32):
    // expected-error @+1 {{reads column 1 of 1}}
    %x = dec.read %p : tensor<1xf32>
    dec.yield %x : f32
  }
}
