"""A forest that splits on sets of categories. Each set is a run of BRANCH_EQ nodes with one true branch."""

from collections import defaultdict

import numpy as np
import onnx
import onnx.parser

TREES, LEVELS, SET, CATEGORIES, FEATURES = 200, 3, 14, 28, 8  # past 32 categories, 1.21 is also wrong
SPLITS = 2**LEVELS - 1
random = np.random.default_rng(1)
columns = defaultdict(list)


def first_node(place):
    """Places are numbered as in a heap. A split takes SET nodes, and a leaf one."""
    return min(place, SPLITS) * SET + max(0, place - SPLITS)


def add(prefix, **values):
    for name, value in values.items():
        columns[prefix + name].append(value)


def add_node(tree, node, mode="LEAF", feature=0, value=0.0, yes=0, no=0):
    add("nodes_", treeids=tree, nodeids=node, modes=mode, featureids=feature, values=value)
    add("nodes_", truenodeids=yes, falsenodeids=no)


for tree in range(TREES):
    for place in range(SPLITS):
        feature, start = int(random.integers(FEATURES)), first_node(place)
        members = np.sort(random.permutation(CATEGORIES)[:SET]) + 1.0
        otherwise = [*range(start + 1, start + SET), first_node(2 * place + 2)]
        for node, member, no in zip(range(start, start + SET), members.tolist(), otherwise):
            add_node(tree, node, "BRANCH_EQ", feature, member, first_node(2 * place + 1), no)
    for place in range(SPLITS, 2 * SPLITS + 1):
        add_node(tree, first_node(place))
        add("target_", treeids=tree, nodeids=first_node(place), ids=0, weights=random.normal())

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>
    forest (float[16,8] x) => (float[16,1] y) { y = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1> (x) }
""")
model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*column) for column in columns.items())
onnx.save(model, "model.onnx")
np.savez("inputs.npz", x=random.integers(1, CATEGORIES + 1, (16, FEATURES)).astype(np.float32))
