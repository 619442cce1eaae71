import itertools

import pytest
from torch.autograd.gradcheck import GradcheckError as TorchGradcheckError

import oneflow as flow
from oneflow.autograd.gradcheck import GradcheckError


@pytest.fixture
def x(lib):
    return lib.tensor([[0.5, -1.0], [2.0, 1.5]], dtype=lib.float64, requires_grad=True)


def square_with(lib, gradient):
    class Square(lib.autograd.Function):
        @staticmethod
        def forward(ctx, a):
            ctx.save_for_backward(a)
            return a * a

        @staticmethod
        def backward(ctx, g):
            return gradient(ctx.saved_tensors[0], g)

    return Square.apply


def assert_fails(lib, check, func, x, **options):
    assert check(func, x, raise_exception=False, **options) is False
    with pytest.raises(GradcheckError if lib is flow else TorchGradcheckError):
        check(func, x, **options)


def test_right_gradients_pass_and_the_inputs_are_untouched(lib, x):
    before = x.tolist()
    for check in (lib.autograd.gradcheck, lib.autograd.gradgradcheck):
        assert check(square_with(lib, lambda a, g: 2 * a * g), x)
        assert check(lambda a, n, b: (a.sin() * b**n, a.t(), a.argmax()), (x, 2, x))
        assert check(lambda a: a.exp(), x.t()[0])
        assert check(lambda _: x.tanh(), [x])
    assert lib.autograd.gradgradcheck(lib.exp, x, gen_non_contig_grad_outputs=True)
    assert lib.autograd.gradgradcheck(lib.exp, x, lib.ones_like(x))
    assert x.tolist() == before and x.grad is None


@pytest.mark.parametrize(
    "gradient",
    [
        lambda a, g: 2.01 * a * g,
        lambda a, g: (2 * a * g).t(),
        lambda a, g: a * g * float("nan"),
        lambda a, g: None,
        lambda a, g: 2 * a * g + (g == 0).all(),
    ],
)
def test_wrong_gradients_fail(lib, x, gradient):
    assert_fails(lib, lib.autograd.gradcheck, square_with(lib, gradient), x)


def test_lost_history_fails(lib, x):
    assert_fails(lib, lib.autograd.gradcheck, lambda a: a.detach() * 2, x)


def test_a_wrong_second_derivative_fails(lib, x):
    square = square_with(lib, lambda a, g: (a + a.detach()) * g)
    assert lib.autograd.gradcheck(square, x)
    assert_fails(lib, lib.autograd.gradgradcheck, square, x)


def test_tolerances(lib, x):
    square = square_with(lib, lambda a, g: 2.01 * a * g)
    assert lib.autograd.gradcheck(square, x, rtol=0.01)
    assert lib.autograd.gradcheck(square, x, atol=0.1)
    calls = itertools.count()
    drifting = square_with(lib, lambda a, g: 2 * a * g * (1 + 1e-10 * next(calls)))
    assert_fails(lib, lib.autograd.gradcheck, drifting, x)
    assert lib.autograd.gradcheck(drifting, x, nondet_tol=1e-6)


def test_undefined_gradients(lib, x):
    def pair(a):
        class Both(lib.autograd.Function):
            @staticmethod
            def forward(ctx, b):
                ctx.set_materialize_grads(False)
                return b * 2, b * 3

            @staticmethod
            def backward(ctx, g, h):
                if g is None and h is not None and not h.any():
                    raise RuntimeError("no first gradient")
                return (0 if g is None else 2 * g) + (0 if h is None else 3 * h)

        return Both.apply(a)

    assert lib.autograd.gradcheck(pair, x, check_undefined_grad=False)
    assert_fails(lib, lib.autograd.gradcheck, pair, x)


def test_misuse(lib, x):
    with pytest.raises(ValueError):
        lib.autograd.gradcheck(lib.sin, x.detach())
    with pytest.raises(RuntimeError):
        lib.autograd.gradcheck(lib.sin, x[0, 0].expand(3))
    with pytest.warns(UserWarning):
        assert lib.autograd.gradcheck(lib.sin, x.float(), eps=1e-2, atol=1e-3)


def test_both_parts_of_complex_numbers_are_checked(lib, x):
    z = lib.tensor([1 + 2j, -0.5j], dtype=lib.complex128, requires_grad=True)
    for check in (lib.autograd.gradcheck, lib.autograd.gradgradcheck):
        assert check(square_with(lib, lambda a, g: 2 * a.conj() * g), z)
        assert check(lambda a: (a * a).abs(), z)
        assert check(lambda a: lib.fft.fft(a.sin()), x)
    for wrong in (lambda a, g: 2 * a * g, lambda a, g: 2 * a.conj() * g.real):
        assert_fails(lib, lib.autograd.gradcheck, square_with(lib, wrong), z)
