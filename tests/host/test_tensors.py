from typing import get_args

import numpy as np
import pytest

from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import decode, encode, numpy_dtype


@pytest.mark.parametrize("dtype", [dtype for dtype in get_args(DType) if dtype != "string"])
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 3)])
def test_numbers_round_trip(dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(numpy_dtype(dtype))
    named, data = encode(array)
    back = decode(named, shape, data)
    assert (named, back.dtype, back.shape, back.tolist()) == (dtype, array.dtype, shape, array.tolist())
    assert back.flags.writeable


def test_bytes_are_little_endian_and_in_c_order():
    assert encode(np.array([[1, 2], [3, 4]], ">i2").T) == ("int16", b"\1\0\3\0\2\0\4\0")


def test_strings_keep_nuls_and_bytes_that_are_not_utf8():
    dtype, data = encode(np.array(["é\0", "", b"\xff"], object))
    assert (dtype, data) == ("string", b"\3\0\0\0\xc3\xa9\0" + b"\0\0\0\0" + b"\1\0\0\0\xff")
    assert encode(decode("string", [3], data))[1] == data


@pytest.mark.parametrize(
    ("dtype", "data", "complaint"),
    [
        ("float32", bytes(7), "needs 8 bytes"),
        ("string", bytes(4), "needs 2 strings"),
        ("string", b"\5\0\0\0a", "cut off"),
    ],
)
def test_data_of_the_wrong_size_is_refused(dtype, data, complaint):
    with pytest.raises(ValueError, match=complaint):
        decode(dtype, [2], data)


def test_a_type_that_no_plan_holds_is_refused():
    with pytest.raises(ValueError, match="complex64"):
        encode(np.zeros(1, np.complex64))
