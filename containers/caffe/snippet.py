"""The calls to Caffe in a bug report's minimal.py."""


def calls(case):
    setup = [f"caffe.set_mode_{'gpu' if case.device == 'cuda' else 'cpu'}()", "caffe.set_random_seed(0)"]
    if case.inline:
        setup += ["file = tempfile.NamedTemporaryFile(buffering=0)", "file.write(model)"]
    weights = f", weights={case.files['weights']!a}" if "weights" in case.files else ""
    load = [f"net = caffe.Net({'file.name' if case.inline else case.model}, caffe.TEST{weights})"]
    infer = [
        "for name, array in inputs.items():",
        "    net.blobs[name].reshape(*array.shape)",
        "    net.blobs[name].data[...] = array",
        "outputs = net.forward()",
    ]
    return {
        "imports": ["import caffe"],
        "setup": setup,
        "load": load,
        "infer": infer,
        "outputs": case.by_name(),
    }
