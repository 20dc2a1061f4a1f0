"""The shape of OpenCV's ResNet-10 SSD face detector: 300 by 300 in, up to 200 detections out.

deploy.prototxt is the detector. Which of two near-equal detections comes first is a matter of
rounding, so checked.prototxt also puts out the boxes and scores, and reference.npz holds those.
"""

import caffe_format
from network import INFERENCES, Layer, Network, save_arrays

CLASSES = 2
# For each head: its smallest and largest box in pixels, and its further aspect ratios.
PRIORS = [
    (30, 60, [2]),
    (60, 111, [2, 3]),
    (111, 162, [2, 3]),
    (162, 213, [2, 3]),
    (213, 264, [2]),
    (264, 315, [2]),
]

net = Network("data", 300)


def activated(name: str, x: str) -> str:
    return net.relu(net.batch_norm(name, x))


def block(name: str, x: str, shortcut: str | None, inner: int, outputs: int, stride: int) -> str:
    y = activated(f"{name}_2", net.convolution(f"{name}_conv1", x, inner, 3, stride))
    y = net.convolution(f"{name}_conv2", y, outputs, 3)
    return net.sum(f"{name}_sum", y, shortcut or net.convolution(f"{name}_expand", x, outputs, 1, stride))


def flat(x: str) -> str:
    value = net.values[x].transpose(0, 2, 3, 1).reshape(INFERENCES, -1)
    x = net.add(Layer(f"{x}_perm", "Permute", (x,), {"order": [0, 2, 3, 1]}))
    return net.add(Layer(f"{x}_flat", "Flatten", (x,)), value)


x = net.convolution("conv1", net.batch_norm("data", "data"), 32, 7, 2)
x = net.max_pool("pool1", activated("conv1", x))
x = activated("layer_128_1", block("layer_64", x, x, 32, 32, 1))
features = [activated("layer_256_1", block("layer_128", x, None, 128, 128, 2))]
x = activated("layer_512_1", block("layer_256", features[0], None, 256, 256, 2))
features.append(activated("last", block("layer_512", x, None, 128, 256, 1)))
for number, inner, stride, pad in [(6, 128, 2, 1), (7, 64, 2, 1), (8, 64, 1, 0), (9, 64, 1, 0)]:
    x = net.relu(net.convolution(f"conv{number}_1", features[-1], inner, 1))
    features.append(net.relu(net.convolution(f"conv{number}_2", x, 2 * inner, 3, stride, pad)))

boxes, scores, priors = [], [], []
for number, (x, (smallest, largest, ratios)) in enumerate(zip(features, PRIORS), 1):
    count = 2 + 2 * len(ratios)
    boxes.append(flat(net.convolution(f"head{number}_loc", x, 4 * count, 3)))
    scores.append(flat(net.convolution(f"head{number}_conf", x, CLASSES * count, 3)))
    settings = {"min_size": smallest, "max_size": largest, "aspect_ratio": ratios}
    settings |= {"flip": True, "clip": False, "variance": [0.1, 0.1, 0.2, 0.2], "offset": 0.5}
    priors.append(net.add(Layer(f"head{number}_priorbox", "PriorBox", (x, "data"), settings)))

loc, x = net.concat("mbox_loc", *boxes), net.concat("mbox_conf", *scores)
prior = net.add(Layer("mbox_priorbox", "Concat", tuple(priors), {"axis": 2}))
by_box = Layer("mbox_conf_reshape", "Reshape", (x,), {"shape": {"dim": [0, -1, CLASSES]}})
x = net.softmax("mbox_conf_softmax", net.add(by_box, net.values[x].reshape(INFERENCES, -1, CLASSES)), 2)
conf = net.add(Layer("mbox_conf_flatten", "Flatten", (x,)), net.values[x].reshape(INFERENCES, -1))
detection = {
    "num_classes": CLASSES,
    "share_location": True,
    "background_label_id": 0,
    "nms_param": {"nms_threshold": 0.45, "top_k": 400},
    "code_type": "CENTER_SIZE",
    "keep_top_k": 200,
    "confidence_threshold": 0.01,
}
net.add(Layer("detection_out", "DetectionOutput", (loc, conf, prior), detection))

caffe_format.save_prototxt("deploy.prototxt", net)
caffe_format.save_weights("weights.caffemodel", net.layers)
save_arrays("inputs.npz", {"data": net.values["data"]})

checked = {"boxes": loc, "scores": conf}
for name, x in checked.items():
    net.add(Layer(name, "Flatten", (x,)))
caffe_format.save_prototxt("checked.prototxt", net)
save_arrays("reference.npz", {name: net.values[x] for name, x in checked.items()})
