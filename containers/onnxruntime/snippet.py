"""The calls to ONNX Runtime in a bug report's minimal.py."""

PROVIDERS = {"cpu": "CPU", "cuda": "CUDA", "amd-gpu": "ROCM"}
LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}


def calls(case):
    if case.device not in PROVIDERS or any(name.endswith("]") for step in case.inputs for name in step):
        return None
    provider = repr(f"{PROVIDERS[case.device]}ExecutionProvider")
    setup, more = ["options = ort.SessionOptions()", f"options.intra_op_num_threads = {case.threads}"], ""
    for name, value in case.options.items():
        if name == "optimization":
            setup.append(f"options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_{LEVELS[value]}")
        elif name == "disabled_optimizers":
            more = f", disabled_optimizers={[value] if isinstance(value, str) else list(value)!a}"
        elif name == "config":
            texts = {key: str(int(each) if isinstance(each, bool) else each) for key, each in value.items()}
            setup += [f"options.add_session_config_entry({key!a}, {each!a})" for key, each in texts.items()]
        elif name.isidentifier():
            setup.append(f"options.{name} = {value!a}")
        else:
            return None
    load = [f"session = ort.InferenceSession({case.model}, options, providers=[{provider}]{more})"]
    if case.device != "cpu":
        setup += ["getattr(ort, 'preload_dlls', list)()"] if case.device == "cuda" else []
        load += [f"session.get_providers().index({provider})  # it must not have fallen back to the CPU"]
        load += ["session.disable_fallback()"]
    feeds = "inputs"
    if any(array.dtype.kind == "U" for step in case.inputs for array in step.values()):
        feeds = "{name: a.astype(object) if a.dtype.kind == 'U' else a for name, a in inputs.items()}"
    infer = [f"outputs = session.run(None, {feeds})"]
    return {
        "imports": ["import onnxruntime as ort"],
        "setup": setup,
        "load": load,
        "infer": infer,
        "outputs": case.by_place(),
        "env": {"ORT_DISABLE_TELEMETRY": "1"},
    }
