"""`frameworks.py NAME...` imports and uses libraries in that order, then uses each again."""

import pickle
import sys

import numpy as np


def convolve(lib):
    x = lib.ones(4, 16, 32, 32, requires_grad=True)
    lib.nn.functional.conv2d(x, lib.ones(16, 16, 1, 1)).sum().backward()
    square = lib.eye(300, dtype=lib.float64) * 2
    assert x.grad.mean().item() == 16 and lib.linalg.inv(square @ square).trace().item() == 75


def oneflow():
    import oneflow as flow

    convolve(flow)
    # A saved job goes through Protobuf, as ONNX's models and TensorBoard's events do.
    graph, loaded = flow.nn.Graph.trace(flow.exp), flow.nn.Graph()
    graph(flow.zeros(2))
    loaded.load_runtime_state_dict(pickle.loads(pickle.dumps(graph.runtime_state_dict())))
    assert loaded(flow.zeros(2)).tolist() == [1, 1]


def torch():
    import torch

    convolve(torch)


def onnxruntime():
    import onnxruntime
    from onnx import TensorProto, helper

    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [2])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negate", *ports)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert session.run(None, {"x": np.ones(2, np.float32)})[0].tolist() == [-1, -1]


def tensorboard():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.summary import Writer

    writer = Writer("events")
    writer.add_scalar("loss", 0.5, step=7)
    writer.close()
    assert EventAccumulator("events").Reload().Tensors("loss")[-1].step == 7


if __name__ == "__main__":
    for name in sys.argv[1:] * 2:
        globals()[name]()
