module attributes {dec.checkpoints = ["/mlxcel-fixtures/checkpoints/llama.gguf"], dec.properties = {context = 4096 : i64, vocabulary = 512 : i64}} {
  dec.kernel @embed_tokens_gather attributes {target = "cpu", tiles = {}} {
  ^bb0(%arg0: !dec.weight<512 x 256, "q6_k">):
    %0 = dec.gather %arg0 : (!dec.weight<512 x 256, "q6_k">) -> tensor<?x256xf32>
    %1 = dec.map -> tensor<?x256xf32> {
      %2 = dec.read %0 : tensor<?x256xf32>
      dec.yield %2 : f32
    }
    dec.yield %1 : tensor<?x256xf32>
  }
  dec.kernel @self_attn_norm_matvec attributes {target = "cpu", tiles = {batch = 64 : i64, prefetch = 8192 : i64}} {
  ^bb0(%arg0: tensor<?x256xf32>, %arg1: tensor<256xf32>, %arg2: !dec.weight<256 x 256, "q4_k">, %arg3: !dec.weight<128 x 256, "q4_k">, %arg4: !dec.weight<128 x 256, "q4_k">):
    %0 = dec.map -> tensor<?x256xf32> {
      %7 = dec.read %arg0 : tensor<?x256xf32>
      %8 = arith.mulf %7, %7 : f32
      %9 = dec.reduce %8 over 256
      %cst = arith.constant 3.906250e-03 : f32
      %10 = arith.mulf %9, %cst : f32
      %cst_0 = arith.constant 9.99999974E-6 : f32
      %11 = arith.addf %10, %cst_0 : f32
      %12 = math.rsqrt %11 : f32
      %13 = arith.mulf %7, %12 : f32
      %14 = dec.read %arg1 : tensor<256xf32>
      %15 = arith.mulf %13, %14 : f32
      dec.yield %15 : f32
    }
    %1 = dec.matmul %arg2, %0 : (!dec.weight<256 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x256xf32>
    %2 = dec.matmul %arg3, %0 : (!dec.weight<128 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x128xf32>
    %3 = dec.matmul %arg4, %0 : (!dec.weight<128 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x128xf32>
    %4 = dec.map -> tensor<?x256xf32> {
      %7 = dec.read %1 : tensor<?x256xf32>
      dec.yield %7 : f32
    }
    %5 = dec.map -> tensor<?x128xf32> {
      %7 = dec.read %2 : tensor<?x128xf32>
      dec.yield %7 : f32
    }
    %6 = dec.map -> tensor<?x128xf32> {
      %7 = dec.read %3 : tensor<?x128xf32>
      dec.yield %7 : f32
    }
    dec.yield %4, %5, %6 : tensor<?x256xf32>, tensor<?x128xf32>, tensor<?x128xf32>
  }
  dec.kernel @self_attn_attention attributes {target = "cpu", tiles = {splits = 16 : i64}} {
  ^bb0(%arg0: tensor<?x256xf32>, %arg1: tensor<64xf32>, %arg2: tensor<32xf32>, %arg3: tensor<?x128xf32>, %arg4: tensor<64xf32>, %arg5: tensor<?x128xf32>, %arg6: !dec.cache<2 x 64, "f16">):
    %0 = dec.map -> tensor<?x256xf32> {
      %4 = dec.read %arg0 : tensor<?x256xf32>
      %5 = dec.position
      %6 = dec.read %arg1[(d0) -> (d0 mod 64)] : tensor<64xf32>
      %7 = dec.read %arg2[(d0) -> ((d0 mod 64) floordiv 2)] : tensor<32xf32>
      %8 = arith.divf %6, %7 : f32
      %9 = arith.mulf %5, %8 : f32
      %10 = math.cos %9 : f32
      %11 = arith.mulf %4, %10 : f32
      %12 = dec.read %arg0[(d0) -> ((d0 floordiv 2) * 2 + (d0 + 1) mod 2)] : tensor<?x256xf32>
      %13 = math.sin %9 : f32
      %14 = arith.mulf %12, %13 : f32
      %15 = arith.addf %11, %14 : f32
      %cst = arith.constant 1.250000e-01 : f32
      %16 = arith.mulf %15, %cst : f32
      dec.yield %16 : f32
    }
    %1 = dec.map -> tensor<?x128xf32> {
      %4 = dec.read %arg3 : tensor<?x128xf32>
      %5 = dec.position
      %6 = dec.read %arg4[(d0) -> (d0 mod 64)] : tensor<64xf32>
      %7 = dec.read %arg2[(d0) -> ((d0 mod 64) floordiv 2)] : tensor<32xf32>
      %8 = arith.divf %6, %7 : f32
      %9 = arith.mulf %5, %8 : f32
      %10 = math.cos %9 : f32
      %11 = arith.mulf %4, %10 : f32
      %12 = dec.read %arg3[(d0) -> ((d0 floordiv 2) * 2 + (d0 + 1) mod 2)] : tensor<?x128xf32>
      %13 = math.sin %9 : f32
      %14 = arith.mulf %12, %13 : f32
      %15 = arith.addf %11, %14 : f32
      dec.yield %15 : f32
    }
    %2 = dec.map -> tensor<?x128xf32> {
      %4 = dec.read %arg5 : tensor<?x128xf32>
      dec.yield %4 : f32
    }
    %result, %next = dec.attention %arg6 query %0 append %1, %2 : (!dec.cache<2 x 64, "f16">, tensor<?x256xf32>, tensor<?x128xf32>, tensor<?x128xf32>) -> (tensor<?x256xf32>, !dec.cache<2 x 64, "f16">)
    %3 = dec.map -> tensor<?x256xf32> {
      %4 = dec.read %result : tensor<?x256xf32>
      dec.yield %4 : f32
    }
    dec.yield %3 : tensor<?x256xf32>
  }
  dec.kernel @self_attn_matvec attributes {target = "cpu", tiles = {batch = 64 : i64, prefetch = 8192 : i64}} {
  ^bb0(%arg0: tensor<?x256xf32>, %arg1: !dec.weight<256 x 256, "q4_k">, %arg2: tensor<?x256xf32>):
    %0 = dec.map -> tensor<?x256xf32> {
      %3 = dec.read %arg0 : tensor<?x256xf32>
      dec.yield %3 : f32
    }
    %1 = dec.matmul %arg1, %0 : (!dec.weight<256 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x256xf32>
    %2 = dec.map -> tensor<?x256xf32> {
      %3 = dec.read %arg2 : tensor<?x256xf32>
      %4 = dec.read %1 : tensor<?x256xf32>
      %5 = arith.addf %3, %4 : f32
      dec.yield %5 : f32
    }
    dec.yield %2 : tensor<?x256xf32>
  }
  dec.kernel @mlp_norm_matvec attributes {target = "cpu", tiles = {batch = 64 : i64, prefetch = 8192 : i64}} {
  ^bb0(%arg0: tensor<?x256xf32>, %arg1: tensor<256xf32>, %arg2: !dec.weight<512 x 256, "q4_k">, %arg3: !dec.weight<512 x 256, "q4_k">):
    %0 = dec.map -> tensor<?x256xf32> {
      %4 = dec.read %arg0 : tensor<?x256xf32>
      %5 = arith.mulf %4, %4 : f32
      %6 = dec.reduce %5 over 256
      %cst = arith.constant 3.906250e-03 : f32
      %7 = arith.mulf %6, %cst : f32
      %cst_0 = arith.constant 9.99999974E-6 : f32
      %8 = arith.addf %7, %cst_0 : f32
      %9 = math.rsqrt %8 : f32
      %10 = arith.mulf %4, %9 : f32
      %11 = dec.read %arg1 : tensor<256xf32>
      %12 = arith.mulf %10, %11 : f32
      dec.yield %12 : f32
    }
    %1 = dec.matmul %arg2, %0 : (!dec.weight<512 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x512xf32>
    %2 = dec.matmul %arg3, %0 : (!dec.weight<512 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x512xf32>
    %3 = dec.map -> tensor<?x512xf32> {
      %4 = dec.read %1 : tensor<?x512xf32>
      %5 = arith.negf %4 : f32
      %6 = math.exp %5 : f32
      %cst = arith.constant 1.000000e+00 : f32
      %7 = arith.addf %6, %cst : f32
      %8 = arith.divf %4, %7 : f32
      %9 = dec.read %2 : tensor<?x512xf32>
      %10 = arith.mulf %8, %9 : f32
      dec.yield %10 : f32
    }
    dec.yield %3 : tensor<?x512xf32>
  }
  dec.kernel @mlp_matvec attributes {target = "cpu", tiles = {batch = 64 : i64, prefetch = 8192 : i64}} {
  ^bb0(%arg0: tensor<?x512xf32>, %arg1: !dec.weight<256 x 512, "q4_k">, %arg2: tensor<?x256xf32>):
    %0 = dec.map -> tensor<?x512xf32> {
      %3 = dec.read %arg0 : tensor<?x512xf32>
      dec.yield %3 : f32
    }
    %1 = dec.matmul %arg1, %0 : (!dec.weight<256 x 512, "q4_k">, tensor<?x512xf32>) -> tensor<?x256xf32>
    %2 = dec.map -> tensor<?x256xf32> {
      %3 = dec.read %arg2 : tensor<?x256xf32>
      %4 = dec.read %1 : tensor<?x256xf32>
      %5 = arith.addf %3, %4 : f32
      dec.yield %5 : f32
    }
    dec.yield %2 : tensor<?x256xf32>
  }
  dec.kernel @self_attn_norm_matvec_2 attributes {target = "cpu", tiles = {batch = 64 : i64, prefetch = 8192 : i64}} {
  ^bb0(%arg0: tensor<?x256xf32>, %arg1: tensor<256xf32>, %arg2: !dec.weight<256 x 256, "q4_k">, %arg3: !dec.weight<128 x 256, "q4_k">, %arg4: !dec.weight<128 x 256, "q6_k">):
    %0 = dec.map -> tensor<?x256xf32> {
      %7 = dec.read %arg0 : tensor<?x256xf32>
      %8 = arith.mulf %7, %7 : f32
      %9 = dec.reduce %8 over 256
      %cst = arith.constant 3.906250e-03 : f32
      %10 = arith.mulf %9, %cst : f32
      %cst_0 = arith.constant 9.99999974E-6 : f32
      %11 = arith.addf %10, %cst_0 : f32
      %12 = math.rsqrt %11 : f32
      %13 = arith.mulf %7, %12 : f32
      %14 = dec.read %arg1 : tensor<256xf32>
      %15 = arith.mulf %13, %14 : f32
      dec.yield %15 : f32
    }
    %1 = dec.matmul %arg2, %0 : (!dec.weight<256 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x256xf32>
    %2 = dec.matmul %arg3, %0 : (!dec.weight<128 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x128xf32>
    %3 = dec.matmul %arg4, %0 : (!dec.weight<128 x 256, "q6_k">, tensor<?x256xf32>) -> tensor<?x128xf32>
    %4 = dec.map -> tensor<?x256xf32> {
      %7 = dec.read %1 : tensor<?x256xf32>
      dec.yield %7 : f32
    }
    %5 = dec.map -> tensor<?x128xf32> {
      %7 = dec.read %2 : tensor<?x128xf32>
      dec.yield %7 : f32
    }
    %6 = dec.map -> tensor<?x128xf32> {
      %7 = dec.read %3 : tensor<?x128xf32>
      dec.yield %7 : f32
    }
    dec.yield %4, %5, %6 : tensor<?x256xf32>, tensor<?x128xf32>, tensor<?x128xf32>
  }
  dec.kernel @mlp_matvec_2 attributes {target = "cpu", tiles = {batch = 64 : i64, prefetch = 8192 : i64}} {
  ^bb0(%arg0: tensor<?x512xf32>, %arg1: !dec.weight<256 x 512, "q6_k">, %arg2: tensor<?x256xf32>):
    %0 = dec.map -> tensor<?x512xf32> {
      %3 = dec.read %arg0 : tensor<?x512xf32>
      dec.yield %3 : f32
    }
    %1 = dec.matmul %arg1, %0 : (!dec.weight<256 x 512, "q6_k">, tensor<?x512xf32>) -> tensor<?x256xf32>
    %2 = dec.map -> tensor<?x256xf32> {
      %3 = dec.read %arg2 : tensor<?x256xf32>
      %4 = dec.read %1 : tensor<?x256xf32>
      %5 = arith.addf %3, %4 : f32
      dec.yield %5 : f32
    }
    dec.yield %2 : tensor<?x256xf32>
  }
  dec.kernel @lm_head_norm_matvec attributes {target = "cpu", tiles = {batch = 64 : i64, prefetch = 8192 : i64}} {
  ^bb0(%arg0: tensor<?x256xf32>, %arg1: tensor<256xf32>, %arg2: !dec.weight<512 x 256, "q6_k">):
    %0 = dec.map -> tensor<?x256xf32> {
      %3 = dec.read %arg0 : tensor<?x256xf32>
      %4 = arith.mulf %3, %3 : f32
      %5 = dec.reduce %4 over 256
      %cst = arith.constant 3.906250e-03 : f32
      %6 = arith.mulf %5, %cst : f32
      %cst_0 = arith.constant 9.99999974E-6 : f32
      %7 = arith.addf %6, %cst_0 : f32
      %8 = math.rsqrt %7 : f32
      %9 = arith.mulf %3, %8 : f32
      %10 = dec.read %arg1 : tensor<256xf32>
      %11 = arith.mulf %9, %10 : f32
      dec.yield %11 : f32
    }
    %1 = dec.matmul %arg2, %0 : (!dec.weight<512 x 256, "q6_k">, tensor<?x256xf32>) -> tensor<?x512xf32>
    %2 = dec.map -> tensor<?x512xf32> {
      %3 = dec.read %1 : tensor<?x512xf32>
      dec.yield %3 : f32
    }
    dec.yield %2 : tensor<?x512xf32>
  }
  dec.kernel @lm_head_sample attributes {target = "cpu", tiles = {}} {
  ^bb0(%arg0: tensor<?x512xf32>, %arg1: !dec.sampler, %arg2: !dec.tokens):
    dec.sample %arg0 with %arg1, %arg2 : tensor<?x512xf32>
    dec.yield
  }
  dec.entry @forward {
    %0 = dec.parameter "rope_freqs.weight" : tensor<32xf32>
    %1 = dec.weight "token_embd.weight" : !dec.weight<512 x 256, "q6_k">
    %2 = dec.launch @embed_tokens_gather(%1) from "embed_tokens: gather" at [0] : (!dec.weight<512 x 256, "q6_k">) -> tensor<?x256xf32>
    %3 = dec.parameter "blk.0.attn_norm.weight" : tensor<256xf32>
    %4 = dec.weight "blk.0.attn_q.weight" : !dec.weight<256 x 256, "q4_k">
    %5 = dec.weight "blk.0.attn_k.weight" : !dec.weight<128 x 256, "q4_k">
    %6 = dec.weight "blk.0.attn_v.weight" : !dec.weight<128 x 256, "q4_k">
    %7:3 = dec.launch @self_attn_norm_matvec(%2, %3, %4, %5, %6) from "layers.0.input_layernorm: rms_norm multiply; layers.0.self_attn: matmul" at [1024, 2048, 2560] : (tensor<?x256xf32>, tensor<256xf32>, !dec.weight<256 x 256, "q4_k">, !dec.weight<128 x 256, "q4_k">, !dec.weight<128 x 256, "q4_k">) -> (tensor<?x256xf32>, tensor<?x128xf32>, tensor<?x128xf32>)
    %8 = dec.constant [-1.000000e+00, 1.000000e+00, -7.663147e-01, 7.663147e-01, -5.872383e-01, 5.872383e-01, -4.500094e-01, 4.500094e-01, -3.448488e-01, 3.448488e-01, -2.642627e-01, 2.642627e-01, -2.025084e-01, 2.025084e-01, -1.551852e-01, 1.551852e-01, -1.189207e-01, 1.189207e-01, -9.113070e-02, 9.113070e-02, -6.983480e-02, 6.983480e-02, -5.351543e-02, 5.351543e-02, -4.100967e-02, 4.100967e-02, -3.142631e-02, 3.142631e-02, -2.408245e-02, 2.408245e-02, -1.845473e-02, 1.845473e-02, -1.414214e-02, 1.414214e-02, -1.083733e-02, 1.083733e-02, -8.304804e-03, 8.304804e-03, -6.364094e-03, 6.364094e-03, -4.876899e-03, 4.876899e-03, -3.737240e-03, 3.737240e-03, -2.863902e-03, 2.863902e-03, -2.194650e-03, 2.194650e-03, -1.681793e-03, 1.681793e-03, -1.288783e-03, 1.288783e-03, -9.876132e-04, 9.876132e-04, -7.568225e-04, 7.568225e-04, -5.799643e-04, 5.799643e-04, -4.444352e-04, 4.444352e-04, -3.405772e-04, 3.405772e-04, -2.609894e-04, 2.609894e-04] : tensor<64xf32>
    %9 = dec.constant [-1.000000e+00, 1.000000e+00, -7.663147e-01, 7.663147e-01, -5.872383e-01, 5.872383e-01, -4.500094e-01, 4.500094e-01, -3.448488e-01, 3.448488e-01, -2.642627e-01, 2.642627e-01, -2.025084e-01, 2.025084e-01, -1.551852e-01, 1.551852e-01, -1.189207e-01, 1.189207e-01, -9.113070e-02, 9.113070e-02, -6.983480e-02, 6.983480e-02, -5.351543e-02, 5.351543e-02, -4.100967e-02, 4.100967e-02, -3.142631e-02, 3.142631e-02, -2.408245e-02, 2.408245e-02, -1.845473e-02, 1.845473e-02, -1.414214e-02, 1.414214e-02, -1.083733e-02, 1.083733e-02, -8.304804e-03, 8.304804e-03, -6.364094e-03, 6.364094e-03, -4.876899e-03, 4.876899e-03, -3.737240e-03, 3.737240e-03, -2.863902e-03, 2.863902e-03, -2.194650e-03, 2.194650e-03, -1.681793e-03, 1.681793e-03, -1.288783e-03, 1.288783e-03, -9.876132e-04, 9.876132e-04, -7.568225e-04, 7.568225e-04, -5.799643e-04, 5.799643e-04, -4.444352e-04, 4.444352e-04, -3.405772e-04, 3.405772e-04, -2.609894e-04, 2.609894e-04] : tensor<64xf32>
    %10 = dec.state "layers.0.cache" : !dec.cache<2 x 64, "f16">
    %11 = dec.launch @self_attn_attention(%7#0, %8, %0, %7#1, %9, %7#2, %10) from "layers.0.self_attn: view divide rope scale attention" at [3072] : (tensor<?x256xf32>, tensor<64xf32>, tensor<32xf32>, tensor<?x128xf32>, tensor<64xf32>, tensor<?x128xf32>, !dec.cache<2 x 64, "f16">) -> tensor<?x256xf32>
    %12 = dec.weight "blk.0.attn_output.weight" : !dec.weight<256 x 256, "q4_k">
    %13 = dec.launch @self_attn_matvec(%11, %12, %2) from "layers.0.self_attn: matmul add" at [1024] : (tensor<?x256xf32>, !dec.weight<256 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x256xf32>
    %14 = dec.parameter "blk.0.ffn_norm.weight" : tensor<256xf32>
    %15 = dec.weight "blk.0.ffn_gate.weight" : !dec.weight<512 x 256, "q4_k">
    %16 = dec.weight "blk.0.ffn_up.weight" : !dec.weight<512 x 256, "q4_k">
    %17 = dec.launch @mlp_norm_matvec(%13, %14, %15, %16) from "layers.0.post_attention_layernorm: rms_norm multiply; layers.0.mlp: matmul silu multiply" at [2048] : (tensor<?x256xf32>, tensor<256xf32>, !dec.weight<512 x 256, "q4_k">, !dec.weight<512 x 256, "q4_k">) -> tensor<?x512xf32>
    %18 = dec.weight "blk.0.ffn_down.weight" : !dec.weight<256 x 512, "q4_k">
    %19 = dec.launch @mlp_matvec(%17, %18, %13) from "layers.0.mlp: matmul add" at [0] : (tensor<?x512xf32>, !dec.weight<256 x 512, "q4_k">, tensor<?x256xf32>) -> tensor<?x256xf32>
    %20 = dec.parameter "blk.1.attn_norm.weight" : tensor<256xf32>
    %21 = dec.weight "blk.1.attn_q.weight" : !dec.weight<256 x 256, "q4_k">
    %22 = dec.weight "blk.1.attn_k.weight" : !dec.weight<128 x 256, "q4_k">
    %23 = dec.weight "blk.1.attn_v.weight" : !dec.weight<128 x 256, "q6_k">
    %24:3 = dec.launch @self_attn_norm_matvec_2(%19, %20, %21, %22, %23) from "layers.1.input_layernorm: rms_norm multiply; layers.1.self_attn: matmul" at [1024, 2048, 2560] : (tensor<?x256xf32>, tensor<256xf32>, !dec.weight<256 x 256, "q4_k">, !dec.weight<128 x 256, "q4_k">, !dec.weight<128 x 256, "q6_k">) -> (tensor<?x256xf32>, tensor<?x128xf32>, tensor<?x128xf32>)
    %25 = dec.constant [-1.000000e+00, 1.000000e+00, -7.663147e-01, 7.663147e-01, -5.872383e-01, 5.872383e-01, -4.500094e-01, 4.500094e-01, -3.448488e-01, 3.448488e-01, -2.642627e-01, 2.642627e-01, -2.025084e-01, 2.025084e-01, -1.551852e-01, 1.551852e-01, -1.189207e-01, 1.189207e-01, -9.113070e-02, 9.113070e-02, -6.983480e-02, 6.983480e-02, -5.351543e-02, 5.351543e-02, -4.100967e-02, 4.100967e-02, -3.142631e-02, 3.142631e-02, -2.408245e-02, 2.408245e-02, -1.845473e-02, 1.845473e-02, -1.414214e-02, 1.414214e-02, -1.083733e-02, 1.083733e-02, -8.304804e-03, 8.304804e-03, -6.364094e-03, 6.364094e-03, -4.876899e-03, 4.876899e-03, -3.737240e-03, 3.737240e-03, -2.863902e-03, 2.863902e-03, -2.194650e-03, 2.194650e-03, -1.681793e-03, 1.681793e-03, -1.288783e-03, 1.288783e-03, -9.876132e-04, 9.876132e-04, -7.568225e-04, 7.568225e-04, -5.799643e-04, 5.799643e-04, -4.444352e-04, 4.444352e-04, -3.405772e-04, 3.405772e-04, -2.609894e-04, 2.609894e-04] : tensor<64xf32>
    %26 = dec.constant [-1.000000e+00, 1.000000e+00, -7.663147e-01, 7.663147e-01, -5.872383e-01, 5.872383e-01, -4.500094e-01, 4.500094e-01, -3.448488e-01, 3.448488e-01, -2.642627e-01, 2.642627e-01, -2.025084e-01, 2.025084e-01, -1.551852e-01, 1.551852e-01, -1.189207e-01, 1.189207e-01, -9.113070e-02, 9.113070e-02, -6.983480e-02, 6.983480e-02, -5.351543e-02, 5.351543e-02, -4.100967e-02, 4.100967e-02, -3.142631e-02, 3.142631e-02, -2.408245e-02, 2.408245e-02, -1.845473e-02, 1.845473e-02, -1.414214e-02, 1.414214e-02, -1.083733e-02, 1.083733e-02, -8.304804e-03, 8.304804e-03, -6.364094e-03, 6.364094e-03, -4.876899e-03, 4.876899e-03, -3.737240e-03, 3.737240e-03, -2.863902e-03, 2.863902e-03, -2.194650e-03, 2.194650e-03, -1.681793e-03, 1.681793e-03, -1.288783e-03, 1.288783e-03, -9.876132e-04, 9.876132e-04, -7.568225e-04, 7.568225e-04, -5.799643e-04, 5.799643e-04, -4.444352e-04, 4.444352e-04, -3.405772e-04, 3.405772e-04, -2.609894e-04, 2.609894e-04] : tensor<64xf32>
    %27 = dec.state "layers.1.cache" : !dec.cache<2 x 64, "f16">
    %28 = dec.launch @self_attn_attention(%24#0, %25, %0, %24#1, %26, %24#2, %27) from "layers.1.self_attn: view divide rope scale attention" at [3072] : (tensor<?x256xf32>, tensor<64xf32>, tensor<32xf32>, tensor<?x128xf32>, tensor<64xf32>, tensor<?x128xf32>, !dec.cache<2 x 64, "f16">) -> tensor<?x256xf32>
    %29 = dec.weight "blk.1.attn_output.weight" : !dec.weight<256 x 256, "q4_k">
    %30 = dec.launch @self_attn_matvec(%28, %29, %19) from "layers.1.self_attn: matmul add" at [1024] : (tensor<?x256xf32>, !dec.weight<256 x 256, "q4_k">, tensor<?x256xf32>) -> tensor<?x256xf32>
    %31 = dec.parameter "blk.1.ffn_norm.weight" : tensor<256xf32>
    %32 = dec.weight "blk.1.ffn_gate.weight" : !dec.weight<512 x 256, "q4_k">
    %33 = dec.weight "blk.1.ffn_up.weight" : !dec.weight<512 x 256, "q4_k">
    %34 = dec.launch @mlp_norm_matvec(%30, %31, %32, %33) from "layers.1.post_attention_layernorm: rms_norm multiply; layers.1.mlp: matmul silu multiply" at [2048] : (tensor<?x256xf32>, tensor<256xf32>, !dec.weight<512 x 256, "q4_k">, !dec.weight<512 x 256, "q4_k">) -> tensor<?x512xf32>
    %35 = dec.weight "blk.1.ffn_down.weight" : !dec.weight<256 x 512, "q6_k">
    %36 = dec.launch @mlp_matvec_2(%34, %35, %30) from "layers.1.mlp: matmul add" at [0] : (tensor<?x512xf32>, !dec.weight<256 x 512, "q6_k">, tensor<?x256xf32>) -> tensor<?x256xf32>
    %37 = dec.parameter "output_norm.weight" : tensor<256xf32>
    %38 = dec.weight "token_embd.weight" : !dec.weight<512 x 256, "q6_k">
    %39 = dec.launch @lm_head_norm_matvec(%36, %37, %38) from "norm: rms_norm multiply; lm_head: matmul" at [-1] : (tensor<?x256xf32>, tensor<256xf32>, !dec.weight<512 x 256, "q6_k">) -> tensor<?x512xf32>
    dec.output "logits", %39 : tensor<?x512xf32>
    %40 = dec.state "sampler" : !dec.sampler
    %41 = dec.state "tokens" : !dec.tokens
    dec.launch @lm_head_sample(%39, %40, %41) from "lm_head: sample" at [] : (tensor<?x512xf32>, !dec.sampler, !dec.tokens) -> ()
  }
}

