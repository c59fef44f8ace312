import ctypes
import os
import signal
import time
import unittest

import pytest

TRAP = b".version 8.0\n.target sm_50\n.address_size 64\n.entry stop() { trap; }\n"


def current_driver():
    cuda = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    return cuda


def test_dies():
    os.kill(os.getpid(), signal.SIGKILL)


def test_hangs():
    time.sleep(1000)


def test_leaves_a_sticky_error():
    cuda = current_driver()
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    assert cuda.cuModuleLoadData(ctypes.byref(module), TRAP) == 0
    assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"stop") == 0
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    assert cuda.cuCtxSynchronize() != 0


def test_follows_a_sticky_error():
    assert current_driver().cuCtxSynchronize() == 0


def test_skips():
    pytest.skip("on purpose")


class Subtests(unittest.TestCase):
    def test_one_fails(self):
        for number in range(3):
            with self.subTest(number):
                if number == 1:
                    raise ValueError("two\nlines")
