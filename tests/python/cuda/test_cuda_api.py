"""Devices, copies, seeds and the errors of `flow.cuda`."""

import copy
import pickle

import numpy as np
import pytest
from cuda_cases import emulated_only, run_script

import oneflow as flow
from oneflow import nn
from oneflow.utils.checkpoint import checkpoint

cuda = pytest.mark.cuda


def test_a_missing_plugin_is_named(child_environment):
    run_script(
        """
        assert not flow.cuda.is_available() and flow.cuda.device_count() == 0
        flow.cuda.manual_seed(1), flow.cuda.empty_cache()
        with pytest.raises(RuntimeError, match="plugin /nowhere.so is missing"):
            flow.ones(2).to("cuda")
        """,
        child_environment,
        ONEFLOW_CUDA_PLUGIN="/nowhere.so",
    )


def test_a_library_that_is_no_plugin_is_refused(child_environment):
    script = "assert 'not a plugin' in flow.cuda.unavailable_reason()"
    run_script(script, child_environment, ONEFLOW_CUDA_PLUGIN=flow._C.__file__)


@emulated_only
def test_a_plugin_of_another_build_registers_nothing(child_environment, tmp_path):
    from pathlib import Path

    from cuda_cases import PLUGIN

    build_id = (
        Path(PLUGIN).with_name("gen").joinpath("oneflow/base/build_id.h").read_text().split('"')[1]
    )
    other = tmp_path / "other.so"
    other.write_bytes(Path(PLUGIN).read_bytes().replace(build_id[:8].encode(), b"--------"))
    script = (
        "with pytest.raises(RuntimeError, match='is from the build'): flow.ones(1, device='cuda')"
    )
    run_script(script, child_environment, ONEFLOW_CUDA_PLUGIN=str(other))


@emulated_only
def test_the_real_plugin_loads_and_says_why_it_has_no_gpu(child_environment):
    run_script(
        """
        assert flow.backends.cuda.is_built() and not flow.cuda.is_available()
        with pytest.raises(RuntimeError, match="NVIDIA driver"):
            flow.ones(2).cuda()
        """,
        child_environment,
        ONEFLOW_CUDA_PLUGIN="",
        CUDA_VISIBLE_DEVICES="",
    )


def test_seeding_does_not_load_the_plugin(child_environment):
    script = "flow.manual_seed(3); assert 'oneflow_cuda' not in open('/proc/self/maps').read()"
    run_script(script, child_environment)


@cuda
def test_a_forked_child_gets_an_error_and_ends_cleanly(child_environment):
    run_script(
        """
        import os
        x, pinned = flow.ones(4, device="cuda"), flow.ones(4).pin_memory()
        if os.fork() == 0:
            for use in (lambda: x + 1, x.cpu, flow.cuda.synchronize):
                with pytest.raises(RuntimeError, match="forked"):
                    use()
            del x, pinned
            raise SystemExit(int(flow.ones(2).sum().item()) + 40)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 42 and x.tolist() == [1] * 4
        """,
        child_environment,
    )


@cuda
def test_mixed_devices_and_bad_indices_raise():
    x = flow.ones(3, device="cuda")
    assert x.device == flow.device("cuda:0") and x.is_cuda and x.get_device() == 0
    assert (x * flow.tensor(2.0)).tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="one device"):
        x + flow.ones(3)
    with pytest.raises(RuntimeError):
        flow.tensor(1.0).add_(x[0])
    for use in (lambda: x.to("cuda:63"), lambda: flow.cuda.set_device(63)):
        with pytest.raises(RuntimeError, match="no device cuda:63"):
            use()
    with pytest.raises(TypeError, match="on cuda:0"):
        memoryview(x.untyped_storage())


@cuda
@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda x: x[flow.tensor([7], device="cuda")], IndexError, "index 7 is out of bounds"),
        (lambda x: x.long() // 0, RuntimeError, "ZeroDivisionError"),
        (lambda x: flow.bernoulli(x * 2), RuntimeError, "probability"),
        (lambda x: nn.functional.cross_entropy(x[None], x[:1].long() + 8), IndexError, "9"),
    ],
)
def test_a_fault_in_a_kernel_raises_at_the_next_wait_and_only_once(mistake, error, words):
    x = flow.ones(3, device="cuda")
    with pytest.raises(error, match=words):
        mistake(x)
        flow.cuda.synchronize()
    assert (x + 1).tolist() == [2, 2, 2]


@cuda
@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("dtype", [flow.float32, flow.bfloat16, flow.int64])
def test_copies_cross_with_any_strides_and_dtypes(dtype, non_blocking):
    host = flow.arange(240.0).view(4, 6, 10)
    for view in (
        host,
        host.permute(2, 0, 1),
        host[1:, ::2],
        host[0, 0].expand(3, 10),
        host[1, 1, 1],
    ):
        there = view.to("cuda", dtype, non_blocking=non_blocking)
        target = flow.zeros(2, *view.shape, 2, dtype=flow.float64)
        target[..., 1].copy_(there, non_blocking=non_blocking)
        back = there.to("cpu", non_blocking=non_blocking)
        flow.cuda.synchronize()
        assert flow.equal(back, view.to(dtype)) and back.is_pinned() == non_blocking
        assert flow.equal(target[1, ..., 1], view.double()) and not target[..., 0].any()


@cuda
def test_a_copy_that_does_not_wait_has_read_ordinary_memory():
    for size in (100, 400_000):
        host = flow.ones(size)
        there = host.cuda(non_blocking=True)
        host.zero_()
        assert there.cpu().sum().item() == size


@cuda
@pytest.mark.parametrize("size", [1, 5])
def test_a_round_trip_that_does_not_wait_stays_in_order(size):
    host = flow.zeros(size, pin_memory=True)
    host.copy_(flow.full((size,), 7.0, device="cuda"), non_blocking=True)
    assert host.cuda(non_blocking=True).tolist() == [7] * size


@cuda
def test_pinned_memory_outlives_its_tensor_until_the_copy_has_run():
    results = [
        flow.full((256,), float(i), pin_memory=True).cuda(non_blocking=True) for i in range(8)
    ]
    assert [result[-1].item() for result in results] == list(range(8))
    pinned = flow.ones(2).pin_memory()
    assert pinned.is_pinned() and pinned.pin_memory() is pinned and not flow.ones(2).is_pinned()
    loader = flow.utils.data.DataLoader([(1.0, "a")] * 2, batch_size=2, pin_memory=True)
    assert next(iter(loader))[0].is_pinned()


@cuda
def test_values_can_be_read_printed_copied_and_pickled():
    x = flow.arange(6.0, device="cuda").view(2, 3)
    assert repr(x[0]) == "tensor([0., 1., 2.], device='cuda:0')"
    assert x[1, 1].item() == 4 and np.array_equal(x.numpy(), np.arange(6).reshape(2, 3))
    for again, row in (pickle.loads(pickle.dumps((x, x[1]))), copy.deepcopy((x, x[1]))):
        row += 1
        assert again.is_cuda and again.tolist() == [[0, 1, 2], [4, 5, 6]]
    assert flow.tensor([x[0, 1], x[0, 2]]).tolist() == [1, 2]
    assert flow.arange(5)[x[0, 2].long()].item() == 2
    assert x.resize_(3, 3)[1].tolist() == [3, 4, 5]


@cuda
def test_gradients_cross_devices():
    host = flow.ones(3, requires_grad=True)
    layer = nn.Linear(3, 1, bias=False).cuda()
    layer(host.cuda() * 2).cpu().backward()
    assert flow.equal(host.grad, 2 * layer.weight[0].cpu()) and layer.weight.grad.is_cuda


@cuda
def test_several_devices():
    if flow.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    first = flow.arange(6.0, device="cuda").view(2, 3).requires_grad_()
    with flow.cuda.device(1):
        assert flow.cuda.current_device() == 1 and flow.ones(1, device="cuda").get_device() == 1
        second = first.t().to("cuda", flow.float64) * 3
        assert first.cuda() is first
    assert flow.cuda.current_device() == 0 and second.device == flow.device("cuda:1")
    second.sum().backward()
    assert second[2].tolist() == [6, 15] and first.grad.tolist() == [[3] * 3] * 2
    with pytest.raises(RuntimeError, match="cuda:0 and cuda:1"):
        first + second.t()


@cuda
def test_seeds_and_generator_states():
    def draw():
        return flow.rand(5, device="cuda").tolist()

    flow.manual_seed(5)
    state, first, second = flow.cuda.get_rng_state(), draw(), draw()
    assert first != second and first == flow.rand(5).tolist() and flow.cuda.initial_seed() == 5
    flow.cuda.set_rng_state(state)
    with flow.random.fork_rng():
        assert draw() == first
    assert draw() == first
    flow.cuda.manual_seed(5)
    assert draw() == first
    with pytest.raises(RuntimeError, match="generator"):
        flow.rand(2, device="cuda", generator=flow.Generator())


@cuda
def test_checkpoint_replays_the_gpus_random_numbers():
    x = flow.ones(64, device="cuda", requires_grad=True)
    y = checkpoint(nn.functional.dropout, x, use_reentrant=False)
    y.sum().backward()
    assert flow.equal(x.grad, y)


@cuda
def test_legacy_types():
    x = flow.cuda.LongTensor([1, 2])
    assert x.is_cuda and isinstance(x, flow.cuda.LongTensor) and not isinstance(x, flow.LongTensor)
    assert flow.ones(1).type("torch.cuda.HalfTensor").type() == "oneflow.cuda.HalfTensor"
    assert x.type(flow.FloatTensor).is_cpu
