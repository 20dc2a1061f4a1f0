"""The calls to OpenVINO in a bug report's minimal.py."""

DEVICES = {"cpu": "CPU", "intel-gpu": "GPU", "npu": "NPU"}


def calls(case):
    if case.device not in DEVICES:
        return None
    config = {} if case.device == "npu" else {"INFERENCE_PRECISION_HINT": "f32"}
    config |= {"INFERENCE_NUM_THREADS": str(case.threads)} if case.device == "cpu" else {}
    for name, value in case.options.items():
        config[name] = ("YES" if value else "NO") if isinstance(value, bool) else str(value)
    weights = f", {case.files['weights']!a}" if "weights" in case.files else ""
    model, device = f"core.read_model({case.model}{weights})", DEVICES[case.device]
    imports, setup = ["from openvino import Core"], ["core = Core()"]
    if case.must_run_on("<2023.1"):  # newer ones lack this module
        imports = [
            "try:",
            f"    {imports[0]}",
            "except ImportError:",
            "    from openvino.runtime import Core",
        ]
    return {
        "imports": imports,
        "load": [f"request = core.compile_model({model}, {device!r}, config).create_infer_request()"],
        "infer": ["request.infer(inputs)"],
        "outputs": case.by_place("request.get_output_tensor({}).data"),
        "setup": [*setup, f"config = {config!a}"],
    }
