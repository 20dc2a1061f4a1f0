title: JAX
aliases: jaxlib
module: jax
smoke: {script: smoke.py}
sources:
  # This jaxlib was withdrawn, so only a pin gets it.
  - index: jax
    devices: cpu
    releases: "0.4.32"
    requires: jaxlib==0.4.32
  # From 0.4.30 jax asks for its own jaxlib, which is not always of the same number. Before, the extra does.
  - index: jax
    devices: cpu
    releases: ">=0.4.30"
  - index: jax
    devices: cpu
    releases: ">=0.4.18"
    requires: "jax[cpu]"
  # Left to itself, JAX warns and goes on with the CPU when it cannot use the GPU.
  - index: jax
    devices: cuda
    releases: ">=0.4.26"
    requires: "jax[cuda12]"
    env: {JAX_PLATFORMS: "cuda,cpu"}
switches:
  - &xla
    setting: XLA_FLAGS
    cause: the thunk runtime of XLA's CPU back end
    devices: cpu
    values: --xla_cpu_use_thunk_runtime=false
    before: import
    code: |
      import os
      os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " $value"
    check: '"$value" in os.environ.get("XLA_FLAGS", "")'
    ignored: (?i)xla_\w+.{0,40}(no longer|deprecated|no effect)
  - <<: *xla
    cause: XLA's fusion emitters
    values: --xla_cpu_use_fusion_emitters=false
  - <<: *xla
    cause: the fusions that XLA hands to XNNPACK or YNNPACK
    values: [--xla_cpu_experimental_ynn_fusion_type=, --xla_cpu_use_xnnpack=false]
  - <<: *xla
    cause: LLVM's optimisations of the code that XLA generates
    devices: null
    values: --xla_backend_optimization_level=0
  - setting: NPROC  # XLA sizes its pools by this. Its flag for Eigen's threads leaves them at work
    cause: more than one thread
    devices: cpu
    values: 1
    env: true
  - <<: *xla
    cause: the kernels of one instruction set
    values: [--xla_cpu_max_isa=AVX2, --xla_cpu_max_isa=SSE4_2]
  - <<: *xla
    cause: the autotuning of kernels
    devices: cuda
    values: --xla_gpu_autotune_level=0
  - <<: *xla
    cause: the matrix products that Triton generates
    devices: cuda
    values: --xla_gpu_enable_triton_gemm=false
  - <<: *xla
    cause: CUDA graphs
    devices: cuda
    values: --xla_gpu_enable_command_buffer=
  - setting: jax_default_matmul_precision
    cause: TF32 arithmetic
    devices: cuda
    values: highest
    after: import
    code: jax.config.update("jax_default_matmul_precision", "$value")
  - setting: jax_disable_jit
    cause: compiling more than one operation at a time
    values: "True"
    after: import
    code: jax.config.update("jax_disable_jit", $value)
  # XLA needs some of its passes to compile at all, so only those that optimise are named.
  - setting: xla_disable_hlo_passes
    cause: XLA's pass $value
    names: [algsimp, constant_folding, cse, fusion, reshape-mover, simplify-conditional, simplify-sorts,
            simplify-while-loops, transpose-folding, tree_reduction_rewriter, while-loop-constant-sinking]
    before: import
    code: |
      import os
      os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_disable_hlo_passes=$commas"
    check: '"--xla_disable_hlo_passes=$commas" in os.environ.get("XLA_FLAGS", "")'
companions:
  parts: jaxlib
  brought: [scipy, ml-dtypes, opt-einsum]
  built_on: 'flax|optax|chex|orbax.*|dm-haiku|equinox|diffrax|lineax|numpyro|distrax|.*jax.*'
  reported: jaxlib
bug_form:
  Description: [symptom, snippet, values, log, window, model, steps]
  System info (python version, jaxlib version, accelerator, etc.): [environment]
in_reports:
  names: 'jax(?:lib)?'
  prints:
    - 'packages[/\\]jax(?:lib)?[/\\]|jaxlib\.\w+\.|jax\.(?:errors|_src)|(?:Xla|Jax)RuntimeError'
    - 'external/org_tensorflow'
  form: '^\W{0,8}jaxlib: +\d|jax/jaxlib version'
  outranks: tensorflow  # in whose tree its sources lay
