// RUN: mlxcel-opt %s -split-input-file -verify-diagnostics

dec.entry @e {
  // expected-error @+1 {{can be transposed only into floats}}
  %w = dec.weight "w" {transposed} : !dec.weight<8 x 32, "q8_0">
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %w = dec.weight "w" : !dec.weight<16 x 16, "bf16", experts 2>
  // expected-error @+1 {{needs a multiple of 32 rows for each head, found 16}}
  %y = dec.matmul %w, %x per_head : (!dec.weight<16 x 16, "bf16", experts 2>, tensor<?x32xf32>) -> tensor<?x32xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %w = dec.weight "w" : !dec.weight<32 x 32, "bf16", experts 2>
  // expected-error @+1 {{input: expected 64 columns, found 32}}
  %y = dec.matmul %w, %x per_head : (!dec.weight<32 x 32, "bf16", experts 2>, tensor<?x32xf32>) -> tensor<?x32xf32>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %w = dec.weight "w" : !dec.weight<32 x 16, "bf16", experts 2>
  // expected-error @+1 {{cannot be both per head and routed}}
  %y = dec.matmul %w, %x summed per_head : (!dec.weight<32 x 16, "bf16", experts 2>, tensor<?x32xf32>) -> tensor<?x32xf32>
}

// -----

dec.entry @e {
  // expected-error @+1 {{a latent cache needs a multiple of 32 columns, found 40}}
  %c = dec.state "c" : !dec.cache<latent 1 x 40, "f16">
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %c = dec.state "c" : !dec.cache<latent 1 x 32, "f16">
  // expected-error @+1 {{takes no value for a latent cache}}
  %next = dec.attention %c append %x, %x : (!dec.cache<latent 1 x 32, "f16">, tensor<?x32xf32>, tensor<?x32xf32>) -> !dec.cache<latent 1 x 32, "f16">
}

// -----

dec.entry @e {
  // expected-error @+1 {{a run's key needs a multiple of 32 columns, up to 512, found 40}}
  %k = dec.state "k" : !dec.run_keys<40 per 4>
}

// -----

dec.entry @e {
  // expected-error @+1 {{a run must divide 64 positions, found 3}}
  %k = dec.state "k" : !dec.run_keys<32 per 3>
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %keys = dec.state "keys" : !dec.run_keys<32 per 4>
  // expected-error @+1 {{cannot choose 2049 runs; the limit is 2048}}
  %runs, %_ = dec.top_runs %keys query %x append %x : (!dec.run_keys<32 per 4>, tensor<?x32xf32>, tensor<?x32xf32>) -> (tensor<?x2049xi32>, !dec.run_keys<32 per 4>)
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %keys = dec.state "keys" : !dec.run_keys<32 per 4>
  %runs, %_ = dec.top_runs %keys query %x append %x : (!dec.run_keys<32 per 4>, tensor<?x32xf32>, tensor<?x32xf32>) -> (tensor<?x8xi32>, !dec.run_keys<32 per 4>)
  %c = dec.state "c" : !dec.cache<1 x 32, "f16", window 8>
  // expected-error @+1 {{takes no window, score or mask}}
  %y, %next = dec.attention %c query %x runs %runs of 4 : (!dec.cache<1 x 32, "f16", window 8>, tensor<?x32xf32>, tensor<?x8xi32>) -> (tensor<?x32xf32>, !dec.cache<1 x 32, "f16", window 8>)
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %keys = dec.state "keys" : !dec.run_keys<32 per 4>
  %runs, %_ = dec.top_runs %keys query %x append %x : (!dec.run_keys<32 per 4>, tensor<?x32xf32>, tensor<?x32xf32>) -> (tensor<?x8xi32>, !dec.run_keys<32 per 4>)
  %c = dec.state "c" : !dec.cache<1 x 32, "f16">
  // expected-error @+1 {{needs runs that divide 64 positions}}
  %y, %next = dec.attention %c query %x runs %runs of 3 : (!dec.cache<1 x 32, "f16">, tensor<?x32xf32>, tensor<?x8xi32>) -> (tensor<?x32xf32>, !dec.cache<1 x 32, "f16">)
}

// -----

dec.entry @e {
  %x = dec.input "x" : tensor<?x32xf32>
  %keys = dec.state "keys" : !dec.run_keys<32 per 4>
  %runs, %_ = dec.top_runs %keys query %x append %x : (!dec.run_keys<32 per 4>, tensor<?x32xf32>, tensor<?x32xf32>) -> (tensor<?x8xi32>, !dec.run_keys<32 per 4>)
  %c = dec.state "c" : !dec.cache<1 x 32, "f16">
  // expected-error @+1 {{runs of another span}}
  %y, %next = dec.attention %c query %x runs %runs of 8 : (!dec.cache<1 x 32, "f16">, tensor<?x32xf32>, tensor<?x8xi32>) -> (tensor<?x32xf32>, !dec.cache<1 x 32, "f16">)
}
