"""Calls every public function, and builds and uses every public class. Any exception will do."""

import contextlib
import functools
import importlib
import inspect
import pkgutil
import re

import oneflow as flow
from fuzzing.oddities import differentiate, odd, odd_tensor, value_of

# They would start processes, reach other machines or take over imports, or they open files and
# descriptors by name. The store and the readers of files have fuzzers of their own.
LEFT_OUT = re.compile(
    r"oneflow\.(hub|mock_torch|multiprocessing|unittest|utils\.model_zoo|distributed\.(launch|run))\b"
    r"|.*\.(load|save)(_sharded|_safetensors|_library)?$|.*\.(\w*Store|DataLoader|atomic\w*)$"
    r"|.*\.init_process_group$"
    r"|.*\.(export_\w+|from_file|tensorboard_trace_handler)$"
)
# What makes a call valid, by a parameter's name or else by a word of its annotation.
PLAUSIBLE = {
    "params": "[flow.nn.Parameter(flow.ones(2,2))]",
    "optimizer": "flow.optim.SGD([flow.nn.Parameter(flow.ones(2))],0.1)",
    "dataset": "flow.utils.data.TensorDataset(flow.ones(4,2))",
    "data_source": "range(4)",
    "Module": "flow.nn.Linear(2,2)",
    "Distribution": "flow.distributions.Normal(flow.zeros(2),1.0)",
    "Tensor": "flow.full((2,2),0.5).requires_grad_()",
    "Callable": "flow.sin",
    "Sequence": "[1,2]",
    "float": "0.5",
    "bool": "True",
    "str": "'weight'",
}
INPUTS = ["(2,2)", "(2,2,4)", "(2,2,4,4)", "(2,2,4,4,4)", "(2,2,2)"]
MAIN_METHODS = ("forward", "step", "sample", "log_prob")


def plausible(parameter):
    words = (parameter.name, *re.findall(r"\w+", str(parameter.annotation)))
    return next((PLAUSIBLE[word] for word in words if word in PLAUSIBLE), "2")


def blind_arguments(pick):
    arguments = [odd(pick) for _ in range(pick.choice([0, 1, 1, 2, 2, 3, 4]))]
    return [odd_tensor(pick), *arguments] if pick.random() < 0.7 else arguments


def arguments_for(function, pick):
    """Plausible ones of which up to two are spoiled, or else any."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if not named or pick.random() < 0.3:
        return blind_arguments(pick)
    given = {each.name: plausible(each) for each in named if each.default is each.empty}
    for name, source in given.items():
        if source == PLAUSIBLE["Tensor"] and pick.random() < 0.5:
            given[name] = f"flow.ones{pick.choice(INPUTS)}.requires_grad_()"
    for each in pick.sample(named, min(len(named), pick.choice([0, 1, 1, 2]))):
        like = each.default
        if like is each.empty or like is None:
            like = {"2": 2, "0.5": 0.5, "[1,2]": [1, 2]}.get(plausible(each))
        given[each.name] = odd(pick, like)
    positional = [each.name for each in named if each.kind is each.POSITIONAL_ONLY]
    return [text if name in positional else f"{name}={text}" for name, text in given.items()]


def attempt(name, pick, announce):
    with contextlib.suppress(Exception):
        function = value_of(name)
        if name.startswith("flow.Tensor."):
            arguments = [odd_tensor(pick), *blind_arguments(pick)[1:]]
        else:
            arguments = arguments_for(function, pick)
        announce(source := f"{name}({', '.join(arguments)})")
        result = value_of(source)
        differentiate(result)
        if isinstance(function, type) and not isinstance(result, flow.Tensor):
            use(result, source, pick, announce)


def use(instance, source, pick, announce):
    methods = [name for name in dir(instance) if name[0] != "_" and not LEFT_OUT.match(f".{name}")]
    main = [name for name in MAIN_METHODS if name in methods]
    for name in [*main, *pick.sample(methods, min(len(methods), 2))]:
        with contextlib.suppress(Exception):
            announce(f"{source}.{name}")
            method = getattr(instance, name)
            arguments = ", ".join(arguments_for(method, pick))
            announce(source := f"{source}.{name}({arguments})")
            differentiate(value_of(f"method({arguments})", method=method))


def namespaces():
    yield from {"oneflow": flow, "oneflow.Tensor": flow.Tensor, "oneflow._C": flow._C}.items()
    folders = [(flow.__path__, "oneflow.")]
    for path, prefix in folders:
        for _, name, is_package in pkgutil.iter_modules(path, prefix):
            if "._" not in name and not LEFT_OUT.match(name) and "liboneflow" not in name:
                yield name, (module := importlib.import_module(name))
                if is_package:
                    folders.append((module.__path__, f"{name}."))


def targets():
    found = {}
    for prefix, namespace in namespaces():
        for member in dir(namespace):
            name, value = f"{prefix}.{member}", getattr(namespace, member, None)
            is_ours = (getattr(value, "__module__", None) or "oneflow").startswith("oneflow")
            if member[0] != "_" and callable(value) and is_ours and not LEFT_OUT.match(name):
                found.setdefault(id(value), (value, name.replace("oneflow", "flow", 1)))
    return {name: [functools.partial(attempt, name)] for _, name in found.values()}
