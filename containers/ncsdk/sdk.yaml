title: Movidius NCSDK
module: mvnc
probe: ncsdk
suffixes: [.prototxt]
smoke: {model: smoke.prototxt}  # only compiled, so that it also serves rows without a stick
sources:
  - dockerfile: Dockerfile
    base: ncsdk-base
    archive: NCSDK-{release}.tar.gz
    supplement: ncsdk-repository-{release}.tar.gz
    releases: [2.04.00.06, 2.05.00.02, 2.08.01.02, 2.10.01.01]
    devices: [ncs, cpu]
in_reports:
  names: 'ncsdk|mvnc'
  prints: 'mvNC[A-Z]|/ncsdk/|mvncapi|\bnc(?:Fifo|Graph)[A-Z]|mvncStatus'
  outranks: caffe
