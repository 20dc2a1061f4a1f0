"""The calls to LiteRT in a bug report's minimal.py."""

KERNELS = {"builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}


def calls(case):
    options = case.options
    kernels = KERNELS.get(options.get("kernels", ""))
    resolver = f", experimental_op_resolver_type=litert.OpResolverType.{kernels}" if kernels else ""
    arguments = f"model_path={case.model}, num_threads={case.threads}{resolver}"
    load = [
        f"interpreter = litert.Interpreter({arguments})",
        "index = {each['name']: each['index'] for each in interpreter.get_input_details()}",
    ]
    if case.iterations == 0:
        load.append("interpreter.allocate_tensors()")
    infer = [
        "for name, array in inputs.items():",
        "    interpreter.resize_tensor_input(index[name], array.shape)",
        "interpreter.allocate_tensors()",
        *(["interpreter.reset_all_variables()"] if case.inputs[1:] and not options.get("keep_state") else []),
        "for name, array in inputs.items():",
        "    interpreter.set_tensor(index[name], array)",
        "interpreter.invoke()",
        "details = interpreter.get_output_details()",
        "outputs = {each['name']: interpreter.get_tensor(each['index']) for each in details}",
    ]
    return {
        "imports": ["from ai_edge_litert import interpreter as litert"],
        "load": load,
        "infer": infer,
        "outputs": case.by_name(),
    }
