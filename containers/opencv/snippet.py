"""The calls to OpenCV in a bug report's minimal.py."""


def calls(case):
    if case.files["model"].endswith(".onnx"):
        read = f"readNetFromONNX({'np.frombuffer(model, np.uint8)' if case.inline else case.model})"
    elif case.inline:
        return None
    else:
        read = f"readNet({case.model}, {case.files.get('weights', '')!a})"
    load = [f"net = cv2.dnn.{read}"]
    for name, value in case.options.items():
        if name not in ("fusion", "winograd"):
            return None
        load.append(f"net.enable{name.title()}({value!a})")
    if case.device == "cuda":
        load += ["net.setPreferableBackend(cv2.dnn.DNN_BACKEND_CUDA)"]
        load += ["net.setPreferableTarget(cv2.dnn.DNN_TARGET_CUDA)"]
    # A bare 3-D array would be taken for an image with channels.
    is_3d = any(array.ndim == 3 for step in case.inputs for array in step.values())
    given = "cv2.Mat(array, wrap_channels=False)" if is_3d else "array"
    names = case.declared
    forward = f"net.forward({ascii(names) if names else 'net.getUnconnectedOutLayersNames()'})"
    infer = ["for name, array in inputs.items():", f"    net.setInput({given}, name)"]
    infer.append(f"outputs = [net.forward({names[0]!a})]" if len(names) == 1 else f"outputs = {forward}")
    setup = [f"cv2.setNumThreads({case.threads})"]
    return {
        "imports": ["import cv2"],
        "setup": setup,
        "load": load,
        "infer": infer,
        "outputs": case.by_place(),
        "plain": False,
    }
