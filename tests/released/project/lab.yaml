devices:
  - kind: fpga
    name: board-1
    tags: [small]
base_image: debian:13
pull: false
