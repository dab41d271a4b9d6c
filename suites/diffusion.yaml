# Stable Diffusion 1.5 and XL U-Nets (77 text tokens, two images for guidance), DiT-XL/2 and FLUX.1.
description: Projections of diffusion U-Nets and transformers
defaults: {dtype: f16, trans: TN, bias: true}
cases:
  - {name: sd15-attention, size: [[320, 8192, 320], [640, 2048, 640], [1280, 512, 1280], [1280, 128, 1280]]}
  - {name: sd15-up, size: [[2560, 8192, 320], [5120, 2048, 640], [10240, 512, 1280]]}
  - {name: sd15-down, size: [[320, 8192, 1280], [640, 2048, 2560], [1280, 512, 5120]]}
  - {name: sd15-text, m: [320, 640, 1280], n: 154, k: 768, bias: false}
  - {name: sd15-timestep, m: [320, 1280], n: 2, k: 1280}
  - {name: sdxl-attention, size: [[640, 8192, 640], [1280, 2048, 1280]]}
  - {name: sdxl-feed-forward, size: [[10240, 2048, 1280], [1280, 2048, 5120]]}
  - {name: sdxl-text, m: [640, 1280], n: 154, k: 2048, bias: false}
  - {name: dit-qkv, size: [3456, 2048, 1152], dtype: [f16, bf16]}
  - {name: dit-up, size: [4608, 2048, 1152], dtype: [f16, bf16], activation: gelu}
  - {name: flux, size: [[9216, 4608, 3072], [21504, 4608, 3072], [3072, 4608, 15360]], dtype: bf16}
