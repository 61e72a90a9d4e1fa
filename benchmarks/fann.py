"""FANN 2.2 in float32, through ctypes. Debian's package is libfann2."""

import ctypes
import tempfile
import time
from ctypes.util import find_library
from pathlib import Path

import numpy as np

_INCREMENTAL, _LINEAR, _TANH = 0, 0, 5  # FANN's own numbers


def fann_rate(sizes: list[int], x: np.ndarray, t: np.ndarray, seconds: float) -> float:
    """Training rows per second, with per-row updates and momentum."""
    if not (name := find_library("floatfann")):
        raise SystemExit("FANN is not installed. On Debian: apt-get install libfann2")
    fann = ctypes.CDLL(name)
    fann.fann_create_standard_array.restype = fann.fann_read_train_from_file.restype = ctypes.c_void_p
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.data")
        np.savetxt(path, np.hstack([x, t]), header=f"{len(x)} {sizes[0]} {sizes[-1]}", comments="")
        data = ctypes.c_void_p(fann.fann_read_train_from_file(bytes(path)))
    net = ctypes.c_void_p(fann.fann_create_standard_array(len(sizes), (ctypes.c_uint * len(sizes))(*sizes)))
    fann.fann_set_training_algorithm(net, _INCREMENTAL)
    fann.fann_set_activation_function_hidden(net, _TANH)
    fann.fann_set_activation_function_output(net, _LINEAR)
    fann.fann_set_learning_rate(net, ctypes.c_float(0.002))
    fann.fann_set_learning_momentum(net, ctypes.c_float(0.5))
    epochs = 0
    started = time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        fann.fann_train_epoch(net, data)
        epochs += 1
    fann.fann_destroy(net)
    fann.fann_destroy_train(data)
    return epochs * len(x) / elapsed
