"""`oneflow.fft`, and the short-time transforms."""

from ops.rows import CASE_DTYPE, COMPLEX, POSITIVE, Composite, Lib, S, T

WIDE = ("float32", "float64")


def transforms(name):
    real_only = name in ("rfft", "ihfft")
    dtypes = (*WIDE, "int32") if real_only else (*COMPLEX, "float32")
    one = [
        S(T(8)),
        S(T(3, 5), 9),
        S(T(6, 3), 5, 0, "ortho"),
        S(T(2, 67), norm="forward"),
        S(T(3), 1),
    ]
    two = [S(T(2, 3, 4)), S(T(4, 5, 2), (3, 7), (1, 0), "ortho")]
    many = [S(T(2, 3, 4)), S(T(2, 3, 4), (4, -1)), S(T(3, 2, 4), dim=(2, 0), norm="forward")]
    bad = [S(T()), S(T(4), 0), S(T(4), dim=1), S(T(4), norm="unit"), S(T(0))]
    bad += [S(T(4, dtype="complex64"))] * real_only
    bad_many = [S(T(3, 4), (2, 2), (0,)), S(T(3, 4), dim=(1, 1)), S(T(3, 4), (0, 2))]
    for suffix, samples, refused in (("", one, bad), ("2", two, bad_many), ("n", many, bad_many)):
        yield Composite(f"fft_{name}{suffix}", samples, refused, dtypes, "summed")


def frequencies(name):
    samples = [S(n, 0.5, dtype=CASE_DTYPE) for n in (1, 6, 7)]
    return Composite(name, [*samples, S(4)], [S(4, dtype=Lib("int64"))], WIDE, "pointwise")


def shifting(name):
    return Composite(
        name, [S(T(5)), S(T(3, 4)), S(T(3, 4, 5), (0, -1))], [S(T(3), 1)], WIDE + COMPLEX
    )


def window(length):
    return T(length, within=POSITIVE)


def spectra(*shape):
    return T(*shape, dtype="complex128")


OPS = [
    *[
        row
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
        for row in transforms(name)
    ],
    *map(frequencies, ("fft_fftfreq", "fft_rfftfreq")),
    *map(shifting, ("fft_fftshift", "fft_ifftshift")),
    Composite(
        "stft",
        [
            S(T(20), 8, window=window(8), return_complex=True),
            S(
                T(2, 21),
                7,
                3,
                4,
                window(4),
                False,
                normalized=True,
                onesided=False,
                return_complex=True,
            ),
            S(T(2, 12), 6, 2, 3, pad_mode="constant", return_complex=False),
        ],
        [
            S(T(20), 8),
            S(T(3), 8, center=False, return_complex=True),
            S(T(20), 8, 2, 9, return_complex=True),
        ],
        WIDE,
        "summed",
    ),
    Composite(
        "istft",
        [
            S(spectra(5, 6), 8, window=window(8)),
            S(spectra(2, 4, 5), 7, 3, 5, window(5), normalized=True, length=11),
            S(spectra(4, 3), 4, 2, center=False, length=10, return_complex=True),
            S(spectra(4, 3), 4, 2),
        ],
        [S(T(5, 6), 8), S(spectra(4, 6), 8), S(spectra(5, 6), 8, 6, 4)],
        ("float64",),
        "summed",
    ),
]
