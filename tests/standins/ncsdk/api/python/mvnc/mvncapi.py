"""A stand-in stick that is strict about the order of calls. It answers with each channel's mean.

A graph compiled by the release in STANDIN_HANGS_ON hangs at inference STANDIN_HANGS_AT.
"""

import ctypes
import json
import os
import time
from enum import Enum

GlobalOption = Enum("GlobalOption", "RW_LOG_LEVEL RO_API_VERSION")
GraphOption = Enum("GraphOption", "RO_INPUT_TENSOR_DESCRIPTORS RO_OUTPUT_TENSOR_DESCRIPTORS")
FifoType = Enum("FifoType", "HOST_RO HOST_WO")
Status = Enum("Status", {"ERROR": -2, "MVCMD_NOT_FOUND": -7, "UNSUPPORTED_GRAPH_FILE": -10})

_options = {GlobalOption.RW_LOG_LEVEL: 2}


def _log(level, line):
    """Through C's stdout, like the real library: whatever stays in that buffer dies with a hang."""
    if level >= _options[GlobalOption.RW_LOG_LEVEL]:
        ctypes.CDLL(None).puts(line.encode())


def _require(condition, status=Status.ERROR):
    if not condition:
        raise Exception(status)


def global_set_option(option, value):
    _options[option] = value


def global_get_option(option):
    import numpy

    _require(option is GlobalOption.RO_API_VERSION)
    release = os.environ.get("STANDIN_VERSION") or os.environ["REPROGRID_RELEASE"]
    return numpy.array([int(part) for part in release.split(".")], numpy.uint32)


def enumerate_devices():
    return list(range(int(os.environ.get("STANDIN_STICKS", "1"))))


class Device:
    def __init__(self, handle):
        self.is_open, self.users = False, 0

    def open(self):
        _require("STANDIN_NO_FIRMWARE" not in os.environ, Status.MVCMD_NOT_FOUND)
        self.is_open = True

    def close(self):
        _require(self.is_open and not self.users)
        self.is_open = False

    def destroy(self):
        _require(not self.is_open)
        _log(1, "I: [ 0] device destroyed")


class _OnDevice:
    def _attach(self, device):
        _require(device.is_open)
        self.device = device
        device.users += 1

    def destroy(self):
        self.device.users -= 1


class Graph(_OnDevice):
    def __init__(self, name):
        self.inferences = 0

    def allocate(self, device, compiled):
        _require(compiled.startswith(b"{"), Status.UNSUPPORTED_GRAPH_FILE)
        self.compiler = json.loads(compiled.decode())["release"]
        self._attach(device)

    def get_option(self, option):
        return [FifoType.HOST_WO if option is GraphOption.RO_INPUT_TENSOR_DESCRIPTORS else FifoType.HOST_RO]

    def queue_inference(self, fifo_in, fifo_out):
        _require((fifo_in.kind, fifo_out.kind) == (FifoType.HOST_WO, FifoType.HOST_RO))
        self.inferences += 1
        _log(1, "I: [ 0] ncGraphQueueInference:3048 trigger start")
        is_bad = self.compiler == os.environ.get("STANDIN_HANGS_ON")
        if is_bad and self.inferences == int(os.environ.get("STANDIN_HANGS_AT", "2")):
            _log(3, "E: [ 0] dispatcherEventReceive:200 dispatcherEventReceive() Read failed -1")
            time.sleep(3600)
        fifo_out.elements.append(fifo_in.elements.pop(0).reshape(-1, 3).mean(0, "float64"))
        _log(1, "I: [ 0] ncGraphQueueInference:3145 trigger end")


class Fifo(_OnDevice):
    def __init__(self, name, kind):
        self.kind, self.elements = kind, []

    def allocate(self, device, descriptor, count):
        _require(descriptor is self.kind and count > 0)
        self._attach(device)

    def write_elem(self, array, user_object):
        _require(array.dtype == "float32" and array.flags.c_contiguous)
        self.elements.append(array)

    def read_elem(self):
        return self.elements.pop(0), None
