import numpy as np
import pytest

from isolated_decode.reading import destination

SMALL, LARGE = 4 << 20, 300 << 20


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_memory_is_used_again_only_when_its_last_view_is_gone(size):
    first = destination.empty((size,), np.uint8)
    address, view = first.ctypes.data, first[:16]
    view[:] = 7
    del first
    second = destination.empty((size,), np.uint8)
    second[:16] = 9
    assert (view == 7).all()
    del view
    assert destination.empty((size,), np.uint8).ctypes.data == address


def test_a_large_result_s_memory_serves_one_of_another_size():
    for size in (LARGE, LARGE + (50 << 20), LARGE - (20 << 20)):
        result = destination.empty((size // 2,), np.uint16)
        result[[0, -1]] = 1, 2
        assert (result.nbytes, result[0], result[-1]) == (size, 1, 2)
        del result
        assert [len(memory) for memory in destination._large_spare] == [size]
