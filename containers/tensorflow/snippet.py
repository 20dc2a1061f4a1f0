"""The calls to TensorFlow in a bug report's minimal.py."""


def calls(case):
    named = case.options.get("outputs") or case.outputs
    names = [named] if isinstance(named, str) else list(named)
    fetches = ascii({name: name if ":" in name else f"{name}:0" for name in names})
    if not names:
        nodes = (
            "[op for op in graph.get_operations() if op.type not in ('Const', 'Placeholder') and op.outputs]"
        )
        fetches = f"[op.outputs[0] for op in {nodes} if not any(t.consumers() for t in op.outputs)]"
    threads = f"intra_op_parallelism_threads={case.threads}, inter_op_parallelism_threads=1"
    load = [
        f"with open({case.model}, 'rb') as file, tf.Graph().as_default() as graph:",
        "    tf.import_graph_def(tf.GraphDef.FromString(file.read()), name='')",
        f"session = tf.Session(graph=graph, config=tf.ConfigProto({threads}))",
        f"fetches = {fetches}",
    ]
    feeds = "{name if ':' in name else name + ':0': array for name, array in inputs.items()}"
    infer = [f"outputs = session.run(fetches, {feeds})"]
    return {
        "imports": ["import tensorflow.compat.v1 as tf"],
        "load": load,
        "infer": infer,
        "outputs": case.by_name(),
    }
