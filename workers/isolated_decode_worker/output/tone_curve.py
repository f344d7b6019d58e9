"""What becomes of each HDR colour in BT.709.

It is what FFmpeg's `zscale=t=linear:npl=203:p=bt709,tonemap=mobius:param=0.5:peak=4.926:desat=0` works out.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

PQ, HLG = 16, 18  # AVColorTransferCharacteristic

Colour = tuple[float, float, float]
Matrix = tuple[Colour, Colour, Colour]

# Light is measured in whites, of 203 nits each. A file's own peak is ignored: not every frame states it.
_PEAK, _PQ_PEAK = 1000 / 203, 10_000 / 203
_KNEE = 0.5  # Darker colours keep their light, and those from here to the peak share the rest.
_BEND = 1 / (1 - _KNEE) - 1 / (_PEAK - _KNEE)
_HLG_GAMMA, _BT709_GAMMA = 1.2, 2.4

_FROM_BT2020 = (1.66049, -0.58764, -0.07285), (-0.12455, 1.13290, -0.00835), (-0.01815, -0.10058, 1.11873)
_FROM_P3 = (1.22494, -0.22494, 0.0), (-0.04206, 1.04206, 0.0), (-0.01964, -0.07864, 1.09828)
_UNCHANGED = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
# By AVColorPrimaries. Those of standard definition are near enough to BT.709's.
_MATRICES = dict.fromkeys((1, 5, 6, 7), _UNCHANGED) | dict.fromkeys((11, 12), _FROM_P3)


def matrix_for(primaries: int) -> Matrix:
    return _MATRICES.get(primaries, _FROM_BT2020)


def mapped_grid(signals: Sequence[float], transfer: int, matrix: Matrix) -> Iterator[Colour]:
    """Map each colour whose channels are among these `signals`. Red changes fastest, and blue slowest."""
    (rr, rg, rb), (gr, gg, gb), (br, bg, bb) = matrix
    lights = (
        (rr * r + rg * g + rb * b, gr * r + gg * g + gb * b, br * r + bg * g + bb * b)
        for b, g, r in itertools.product(map(_pq_light if transfer == PQ else _hlg_light, signals), repeat=3)
    )
    return map(_bt709_signal, lights if transfer == PQ else map(_hlg_displayed, lights))


def luma(colour: Colour) -> float:
    return 0.2126 * colour[0] + 0.7152 * colour[1] + 0.0722 * colour[2]


def _pq_light(signal: float) -> float:
    power = math.pow(signal, 32 / 2523)
    return _PQ_PEAK * math.pow(max(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power), 8192 / 1305)


def _hlg_light(signal: float) -> float:
    """Return the light in the scene, from 0 to 1."""
    return signal**2 / 3 if signal <= 0.5 else (math.exp((signal - 0.559911) / 0.178833) + 0.284669) / 12


def _hlg_displayed(scene: Colour) -> Colour:
    gain = _PEAK * math.pow(luma(scene), _HLG_GAMMA - 1)
    return scene[0] * gain, scene[1] * gain, scene[2] * gain


def _bt709_signal(light: Colour) -> Colour:
    """Dim all channels alike, which keeps the hue, and clip what is still outside BT.709."""
    excess = max(light) - _KNEE
    gain = (_KNEE + excess / (1 + _BEND * excess)) / (_KNEE + excess) if excess > 0 else 1
    r, g, b = [min(gain * part, 1) ** (1 / _BT709_GAMMA) if part > 0 else 0 for part in light]
    return r, g, b
