description: Bias, activations, alpha with beta, scales and mixed types, on small shapes
defaults: {size: [144, 72, 160], trans: TN}
cases:
  - {name: activation, dtype: [f32, f16, bf16], bias: [false, true], activation: [relu, gelu]}
  - {name: bias-and-beta, dtype: [f32, bf16], bias: true, alpha: 0.75, beta: 1}
  - {name: batched-bias, dtype: [f16, bf16], bias: true, batch: 3}
  - {name: wide-output, dtype: [f16, bf16], out_dtype: f32}
  - {name: dequantize, dtype: int8, out_dtype: bf16, scale: row}
  - {name: float8-scales, dtype: fp8, scale: [tensor, row], bias: [false, true], arch: &float8 [gfx942, gfx950, navi4, sm90, cpu]}
  - {name: float8-outputs, dtype: fp8, out_dtype: [f32, f16, fp8], scale: tensor, arch: *float8}
  - {name: float8-weights, dtype: fp8, b_dtype: f16, out_dtype: f16, arch: *float8}
