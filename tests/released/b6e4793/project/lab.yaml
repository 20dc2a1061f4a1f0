devices:
  - {kind: fpga, name: board-1}
pull: false
gpu_wait: 5
