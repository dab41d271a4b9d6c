format: 1
bugs:
  - link: https://github.com/pytorch/pytorch/issues/195066
    summary: torch._int_mm gives oneDNN the stride of a size-1 dimension as a leading dimension
    arch: cpu
    kernel: [torch, onednn]
    switches: {avx512_vnni: "True"}  # only then does PyTorch send int8 to oneDNN
    case:
      - {dtype: [int8, uint8], n: 1, trans: [NT, TT]}
      - {dtype: [int8, uint8], k: 1, trans: [TN, TT]}
    symptom: mismatch
    says: never written
