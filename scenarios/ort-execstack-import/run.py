import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

print("imported", onnxruntime.__version__)
