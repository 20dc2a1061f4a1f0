"""For tests that hold a folder to staying as it is."""

import ctypes
import errno
import struct


def snapshot(folder):
    def state(path):
        status = path.lstat()
        return status.st_mode, status.st_mtime_ns, status.st_nlink, path.is_file() and path.read_bytes()

    return {path: state(path) for path in [folder, *folder.rglob("*")]}


def without_landlock():
    """As `preexec_fn`: the process and its children find a kernel that has no such system call."""
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | errno.ENOSYS), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    libc, zero = ctypes.CDLL(None), ctypes.c_long(0)
    assert libc.prctl(38, ctypes.c_long(1), zero, zero, zero) == 0
    assert libc.prctl(22, ctypes.c_long(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
