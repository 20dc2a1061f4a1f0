"""Print the names that this ONNX Runtime may know an optimiser by, the narrowest first.

It has no list of them. Graph transformers are in its verbose log, and rewrite rules only in its binary. It
ignores a name that is neither, so a wrong guess costs a little time and cannot pass for a workaround.
"""

import glob
import mmap
import os
import re
import tempfile

import onnxruntime

# A model of one Relu node.
RELU = bytes.fromhex(
    "08043a350a0e0a0178120179220452656c753a001201675a0f0a0178120a0a08"
    "080112040a020801620f0a0179120a0a08080112040a02080142040a001009"
)
WORDS = (
    b"Fusion Fuse Elimin Rewrite Transformer Optimiz Approximation Folding Sharing Remov Propagation Cleanup"
    b" Inlin Reorder"
).split()
NAME = re.compile(rb"\0([A-Z][A-Za-z0-9_]{5,70})\0")
# A short name may be compiled into instructions. The name of its class is then the best guess.
CLASS = re.compile(rb"N11onnxruntime\d+([A-Z]\w+)E\0")
GROUPS = ["Level{}_RuleBasedTransformer".format(level) for level in (1, 2, 3)]


def logged():
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            options = onnxruntime.SessionOptions()
            options.log_severity_level, options.intra_op_num_threads = 0, 1
            onnxruntime.InferenceSession(RELU, options, providers=["CPUExecutionProvider"])
        finally:
            os.dup2(stderr, 2)
        log.seek(0)
        return re.findall(r"GraphTransformer (\w+) modified", log.read().decode(errors="replace"))


def in_binary(path):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for word in WORDS:
            at = content.find(word)
            while at >= 0:
                text = content[content.rfind(b"\0", 0, at) : content.find(b"\0", at) + 1]
                found = CLASS.fullmatch(text[1:]) or NAME.fullmatch(text)
                if found:
                    yield found.group(1).decode()
                at = content.find(word, at + 1)


folder = os.path.join(glob.escape(os.path.dirname(onnxruntime.__file__)), "capi")
names = set(logged())
for library in glob.glob(os.path.join(folder, "onnxruntime_pybind11_state*")):
    names.update(in_binary(library))
print("\n".join(sorted(names - set(GROUPS)) + GROUPS))
