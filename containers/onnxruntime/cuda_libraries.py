"""The libraries that ONNX Runtime opens once a session asks for the GPU."""

import os
import re


def opened(folder):
    provider = os.path.join(folder, "capi/libonnxruntime_providers_cuda.so")
    if not os.path.exists(provider):
        return []
    names = [provider]
    # In older releases the provider links none of them, and the package loads them for it.
    preloader = os.path.join(folder, "capi/_ld_preload.py")
    if os.path.exists(preloader):
        with open(preloader, encoding="utf-8") as file:
            names += re.findall(r'CDLL\("(libcu[^"]+)"', file.read())
    import onnxruntime

    # Newer ones open cuDNN and cuFFT only when an operator needs them.
    if hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # as the probe does
        if hasattr(onnxruntime, "_get_nvidia_dll_paths"):
            names += [path[-1] for path in onnxruntime._get_nvidia_dll_paths(False)]
        else:
            names.append("libcudnn.so.9")
    return names
