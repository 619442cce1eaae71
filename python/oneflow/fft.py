"""Discrete Fourier transforms."""

from oneflow import _C

fft = _C.fft_fft
fft2 = _C.fft_fft2
fftfreq = _C.fft_fftfreq
fftn = _C.fft_fftn
fftshift = _C.fft_fftshift
hfft = _C.fft_hfft
hfft2 = _C.fft_hfft2
hfftn = _C.fft_hfftn
ifft = _C.fft_ifft
ifft2 = _C.fft_ifft2
ifftn = _C.fft_ifftn
ifftshift = _C.fft_ifftshift
ihfft = _C.fft_ihfft
ihfft2 = _C.fft_ihfft2
ihfftn = _C.fft_ihfftn
irfft = _C.fft_irfft
irfft2 = _C.fft_irfft2
irfftn = _C.fft_irfftn
rfft = _C.fft_rfft
rfft2 = _C.fft_rfft2
rfftfreq = _C.fft_rfftfreq
rfftn = _C.fft_rfftn
