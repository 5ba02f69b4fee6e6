"""The 64-bit hashes that decide Keras's bins: FarmHash's fingerprint and SipHash-2-4."""

import functools
import struct
from collections.abc import Sequence
from typing import Any

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
Salt = tuple[int, int] | None
SaltLike = int | Sequence[int] | None


def checked_salt(salt: SaltLike) -> Salt:
    pair: tuple[Any, ...] = tuple(salt) if isinstance(salt, list | tuple) else (salt, salt)
    if salt is not None and (len(pair) != 2 or not all(hasattr(x, "__index__") for x in pair)):
        raise ValueError(f"salt must be an integer or a pair of integers, got {salt!r}.")
    return None if salt is None else (int(pair[0]), int(pair[1]))


@functools.lru_cache(maxsize=2**14)
def hash_of(value: bytes | int, salt: Salt = None) -> int:
    """An integer is hashed as its decimal digits."""
    data = value if isinstance(value, bytes) else b"%d" % value
    return _fingerprint(data) if salt is None else _siphash(data, *salt)


def combined(first: int, second: int) -> int:
    """One fingerprint for a pair of them."""
    factor = 0xC6A4A7935BD1E995
    mixed = first ^ factor ^ _fold(second * factor) * factor
    return _fold(_fold(mixed * factor) * factor)


def _fold(word: int) -> int:
    word &= _MASK
    return word ^ word >> 47


def _right(word: int, bits: int) -> int:
    word &= _MASK
    return word >> bits | word << 64 - bits & _MASK


def _mix(u: int, v: int, factor: int) -> int:
    return _fold((v ^ _fold((u ^ v) * factor)) * factor) * factor & _MASK


def _fingerprint(data: bytes) -> int:
    size = len(data)
    factor = _K2 + 2 * size

    def word(start: int, length: int = 8) -> int:
        return int.from_bytes(data[start:][:length], "little")

    if size > 64:
        return _long_fingerprint(data)
    if size > 16:
        a, b = word(0) * (_K1 if size <= 32 else _K2), word(8)
        c, d = word(-8) * factor, word(-16) * _K2
        y = _right(a + b, 43) + _right(c, 30) + d
        z = _mix(y, a + _right(b + _K2, 18) + c, factor)
        if size <= 32:
            return z
        e, f = word(16) * factor, word(24)
        g, h = (y + word(-32)) * factor, (z + word(-24)) * factor
        return _mix(_right(e + f, 43) + _right(g, 30) + h, e + _right(f + a, 18) + g, factor)
    if size >= 8:
        a, b = word(0) + _K2, word(-8)
        return _mix(_right(b, 37) * factor + a, (_right(a, 25) + b) * factor, factor)
    if size >= 4:
        return _mix(size + (word(0, 4) << 3), word(-4), factor)
    if size:
        y, z = data[0] + (data[size // 2] << 8), size + (data[-1] << 2)
        return _fold(y * _K2 ^ z * _K0) * _K2 & _MASK
    return _K2


def _long_fingerprint(data: bytes) -> int:
    def absorb(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
        a += words[0]
        total = a + words[1] + words[2]
        b = _right(b + a + words[3], 21) + _right(total, 44)
        return (total + words[3]) & _MASK, (b + a) & _MASK

    x, y = 81 * _K2 + int.from_bytes(data[:8], "little"), 81 * _K1 + 113
    z, v0, v1, w0, w1 = _fold(y * _K2 + 113) * _K2, 0, 0, 0, 0
    factor, weight, last = _K1, 1, len(data) - 64
    for start in (*range(0, last, 64), last):
        if start == last:
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            w0 += (len(data) - 1) % 64
            v0 += w0
            w0 += v0
        words = struct.unpack_from("<8Q", data, start)
        x = _right(x + y + v0 + words[1], 37) * factor ^ w1 * weight
        y = _right(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
        z = _right(z + w0, 33) * factor
        v0, v1 = absorb(words[:4], v1 * factor, x + w0)
        w0, w1 = absorb(words[4:], z + w1, y + words[2])
        x, z = z, x
    return _mix(_mix(v0, w0, factor) + _fold(y) * _K0 + z, _mix(v1, w1, factor) + x, factor)


def _siphash(data: bytes, key0: int, key1: int) -> int:
    starts = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    v = [start ^ key & _MASK for start, key in zip(starts, (key0, key1) * 2, strict=True)]

    def stir(rounds: int) -> None:
        for a, b, bits in ((0, 1, 13), (2, 3, 16), (0, 3, 21), (2, 1, 17)) * rounds:
            v[a] = (v[a] + v[b]) & _MASK
            v[b] = _right(v[b], 64 - bits) ^ v[a]
            if b == 1:
                v[a] = _right(v[a], 32)

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for (word,) in struct.iter_unpack("<Q", padded):
        v[3] ^= word
        stir(2)
        v[0] ^= word
    v[2] ^= 0xFF
    stir(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]
