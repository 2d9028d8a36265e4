import io
import struct

import numpy as np
import pytest

VALUES = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5)


def encode(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def header_for(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


AS_PEOPLE_SAVE_IT = {
    **{code: encode(VALUES.astype(code)) for code in ["f8", ">f4", ">f8", "u1", "i1", ">i2", "i8"]},
    "fortran order": encode(np.asfortranarray(VALUES, "f4")),
    "fortran order, big-endian": encode(np.asfortranarray(VALUES, ">u4")),
    "format 2": encode(VALUES.astype("f4"), (2, 0)),
    "format 3": encode(VALUES.astype("f4"), (3, 0)),
    "another writer": with_header(
        '{"shape":(2L,3L,4L,5L),"descr":"<f4","fortran_order":False}', VALUES.astype("f4").tobytes()
    ),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_reads_the_values_of_the_plain_file(sporkle, form):
    (sporkle.folder / "x.npy").write_bytes(AS_PEOPLE_SAVE_IT[form])
    y = sporkle.read("x.npy", 3)
    assert y.dtype == ("f8" if form.endswith("f8") else "f4")
    np.testing.assert_array_equal(y, VALUES)


def test_reads_booleans(sporkle):
    sporkle.save(x=VALUES.astype("u1").view("?"))  # Any byte but zero is true.
    np.testing.assert_array_equal(sporkle.read("x.npy", 3), VALUES != 0)


def test_writes_an_empty_batch(sporkle):
    sporkle.save(x=np.zeros((0, 3, 3, 3), "f4"), w=np.ones((3, 3, 3, 3), "f4"))
    assert sporkle.conv("x.npy").shape == (0, 3, 1, 1)


DAMAGED = {
    "the file is empty": b"",
    "this is not a .npy, PNG, JPEG or WebP file": b"1,2,3\n",
    "this is a zip or .npz archive": b"PK\x03\x04",
    "the file ends too soon": encode(VALUES)[:40],
    "needs 960 bytes; got 959": encode(VALUES.astype("f8"))[:-1],
    "needs 4000000000000 bytes; got 0": header_for((1, 1, 10**6, 10**6)),
    "at most 2^48 elements": header_for((2**32, 2**32, 1, 1)),
    "expected an extent": header_for((1, -3, 4, 4)),
    "has no 'descr'": with_header("{'shape': (1,), 'fortran_order': True}"),
    "must be 1, 2 or 3; got 9": b"\x93NUMPY\x09\x00\x00\x00",
    "got the dtype '<c8'": encode(VALUES.astype("c8")),
    "got the dtype '|O'": encode(VALUES.astype(object)),
    "got a structured dtype": encode(np.zeros(3, [("a", "f4")])),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_names_the_file_and_the_fault(sporkle, message):
    (sporkle.folder / "x.npy").write_bytes(DAMAGED[message])
    sporkle.save(w=np.ones((1, 3, 1, 1)))
    refusal = sporkle.refusal("conv", "x.npy", "w.npy", "-o", "y.npy")
    assert refusal.startswith("sporkle: x.npy: ")
    assert message in refusal
