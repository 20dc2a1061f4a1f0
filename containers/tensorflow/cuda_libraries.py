"""The libraries that TensorFlow opens once it sees a GPU. If one is missing, it goes on with the CPU."""

import os
import re

HEADER = "include/external/local_config_cuda/cuda/cuda/cuda_config.h"
LIBRARIES = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "cudnn")


def opened(folder):
    built_for = {}
    for header in filter(os.path.exists, [os.path.join(each, HEADER) for each in (folder, folder + "_core")]):
        with open(header, encoding="utf-8") as file:
            built_for.update(re.findall(r'#define TF_(\w+)_VERSION "(\d[.\d]*)"', file.read()))
    if "CUDA" not in built_for:
        return []

    def version(name):
        # Before 2.4, one number stood for all of the toolkit's libraries but the runtime.
        shared = built_for["CUDA"] if name == "cudart" else built_for.get("CUDA_LIB", built_for["CUDA"])
        return built_for.get(name.upper(), shared)

    return ["lib{}.so.{}".format(name, version(name)) for name in LIBRARIES]
