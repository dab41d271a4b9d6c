# With `scale: row`, A's scale is a multiplier per output channel, and B's one per token.
description: int8 and uint8 with zero points, multipliers, bias and clamp; requantized, or raw int32
defaults: {size: [72, 37, 136], trans: TN, dtype: int8}
cases:
  - {name: raw, dtype: [int8, uint8], b_dtype: [int8, uint8]}
  - {name: raw-zero-points, dtype: [int8, uint8], a_zero: 3, b_zero: [0, 127], bias: true}
  - {name: symmetric, out_dtype: int8, scale: [none, tensor, row]}
  - {name: asymmetric, out_dtype: int8, b_zero: -128, d_zero: -5, scale: [tensor, row], bias: true}
  - {name: unsigned, dtype: uint8, out_dtype: uint8, a_zero: 131, b_zero: 114, d_zero: 127, scale: [tensor, row], bias: true}
  - {name: relu6, b_dtype: uint8, out_dtype: uint8, scale: row, bias: true, d_zero: 10, clamp_min: 10, clamp_max: 100}
  - {name: batched, out_dtype: int8, scale: row, batch: 3, pad: 8}
  - {name: long, size: [16, 17, 32768], dtype: uint8, a_zero: 128, b_zero: 1, out_dtype: [int32, int8], scale: none}
  - name: 8b-projections
    size: [[6144, 32, 4096], [4096, 2048, 14336]]
    out_dtype: [int8, bf16]
    scale: row
    bias: true
    except_arch: [cpu]
