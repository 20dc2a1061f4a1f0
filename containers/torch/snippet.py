"""The calls to PyTorch in a bug report's minimal.py."""

import re


def calls(case):
    options, device = case.options, case.device
    setup = [f"torch.set_num_threads({case.threads})", "torch.manual_seed(0)"]
    if "tf32" in options:
        setup += [
            f"torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {options['tf32']!a}"
        ]
    to = "" if device == "cpu" else f".to({device!r})"
    if case.files["model"].endswith(".pt2"):
        load = [f"program = torch.export.load({case.model})", f"model = program.module(){to}"]
        arguments = f"*[torch.from_numpy(inputs[name]){to} for name in program.graph_signature.user_inputs]"
    else:
        load = [f"model = torch.jit.load({case.model}, map_location={device!r}).eval()"]
        arguments = f"**{{name: torch.from_numpy(array){to} for name, array in inputs.items()}}"
    load += ["model = torch.compile(model)"] if options.get("compile") else []
    plain = "" if options.get("optimize", True) else ", torch.jit.optimized_execution(False)"
    infer = [f"with torch.no_grad(){plain}:", f"    outputs = model({arguments})"]
    outputs = {}
    for name in case.outputs:  # the probe calls a result that is no dict `output`
        places = re.fullmatch(r"output((?:\[\d+\])*)", name)
        outputs[name] = f"outputs{places[1] if places else f'[{name!a}]'}.cpu().numpy()"
    return {"imports": ["import torch"], "setup": setup, "load": load, "infer": infer, "outputs": outputs}
