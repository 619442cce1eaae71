"""Graphs: modules traced into jobs, which are optimised and run without Python."""

from oneflow.nn.graph.graph import Graph
from oneflow.nn.graph.graph_config import GraphConfig
from oneflow.nn.graph.proxy import GraphModule, GraphTensor, Proxy

__all__ = ["Graph", "GraphConfig", "GraphModule", "GraphTensor", "Proxy"]
