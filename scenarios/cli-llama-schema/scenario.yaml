title: A JSON schema whose pattern has a group that does not capture crashes llama-cli
source: ggml-org/llama.cpp#13390
script: run.sh
failure: {kind: crash, signal: SIGSEGV}
matrix:
  - sdk: conda:llama.cpp
    releases: ["8224", "8606"]
    fails: "8224"
    passes: "8606"
