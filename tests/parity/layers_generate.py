#!/usr/bin/env python3
"""Runs the models of layers_cases.json in Keras 3, and writes what they did to layers_expected.json.

It needs `pip install keras tensorflow-cpu`. Arguments go to Keras under the names that a job gives them, and nothing
fills in a default, so the test also holds Halyard's names and defaults to Keras's.
"""

import json
from collections import Counter
from importlib import import_module
from typing import Any

from layers_data import BATCH, CASES, EXAMPLES, HERE, PREDICTED, Spec, features, noise, whole_numbers

keras: Any = import_module("keras")
np: Any = import_module("numpy")

LEARNING_RATE = 0.05
# Smaller variables say too little about their initializer, unless it is a constant.
LEAST_SAMPLE = 4000


def weights(name: str, shape: list[int]) -> Any:
    centre = 1 if name.endswith(("gamma", "variance")) else 0
    return centre + noise(name, shape) / (4 if shape[0] > 30 or len(shape) == 4 else 2)


def typed(spec: Any) -> tuple[str, Spec]:
    """Splits a loss, metric or initializer into its type and its arguments."""
    arguments = {"type": spec} if isinstance(spec, str) else dict(spec)
    return arguments.pop("type"), arguments


def class_in(module: Any, name: str) -> Any:
    return next(getattr(module, each) for each in dir(module)
                if each[0].isupper() and each.lower() == name.replace("_", ""))


def dot_products(inputs: list[Any]) -> Any:
    """Of each of the inputs' vectors with each one before it."""
    vectors = [x if len(x.shape) == 2 else x[:, i] for x in inputs for i in range(int(np.prod(x.shape[1:-1])))]
    return keras.ops.stack([keras.ops.sum(a * b, axis=1) for i, a in enumerate(vectors) for b in vectors[:i]], axis=1)


class Graph:
    """Turns a job's layers into Keras's, and keeps their variables under Halyard's names."""

    def __init__(self, case: Spec) -> None:
        self.case = case
        self.variables: dict[str, Any] = {}

    def build(self, layers: list[Spec], x: Any, names: Spec, prefix: str, trainable: bool, kinds: Counter[str]) -> Any:
        names = dict(names)
        for layer in layers:
            kind = next(key for key in layer if key not in ("name", "inputs", "trainable"))
            name = layer.get("name")
            if name is None:
                name = f"{kind}_{kinds[kind]}" if kinds[kind] else kind
                kinds[kind] += 1
            inputs = [names[each] for each in layer["inputs"]] if "inputs" in layer else [x]
            x = names[name] = self.apply(kind, layer[kind], inputs, names, prefix + name,
                                         layer.get("trainable", trainable))
        return x

    def apply(self, kind: str, given: Any, inputs: list[Any], names: Spec, name: str, trainable: bool) -> Any:
        x = inputs[0]
        if kind == "repeat":
            for i in range(given["count"]):
                x = self.build(given["layers"], x, names, f"{name}/{i}/", trainable, Counter())
            return x
        if kind == "residual":
            kinds: Counter[str] = Counter()
            terms = [self.build(given.get(part, []), x, names, name + "/", trainable, kinds)
                     for part in ("layers", "shortcut")]
            return keras.layers.Activation(given.get("activation", "linear"))(keras.layers.Add()(terms))
        if kind == "channel_padding":
            return keras.ops.pad(x, [(0, 0), (0, 0), (0, 0), (given["channels"], given["channels"])])
        if kind == "dot_interaction":
            return dot_products(inputs)
        if kind == "factorization_machine":
            return keras.ops.sum(dot_products(inputs), axis=1, keepdims=True)
        arguments = self.arguments(kind, {"activation": given} if isinstance(given, str) else given, x)
        options = {key: arguments.pop(key) for key in ["use_causal_mask"] if key in arguments}
        layer = class_in(keras.layers, kind)(name="layer" + name.replace("/", "-"), **arguments)
        # Keras 3.16 loses a mask in two places where Halyard keeps it. A recurrent layer works out its output's mask
        # but is marked as not supporting masks; and attention strips the masks from its inputs, for other readers too.
        if kind in ("lstm", "gru"):
            layer.supports_masking = True
        if kind == "multi_head_attention":
            copies = [keras.layers.Rescaling(1.0)(each) for each in inputs]
            y = layer(*(copies if len(copies) > 1 else 2 * copies), **options)
        else:
            y = layer(inputs if len(inputs) > 1 else x)
        layer.trainable = trainable
        for variable in layer.weights:
            parts = [part for part in variable.path.split("/")[1:] if not part.endswith("_cell")]
            self.variables["/".join([name, *parts])] = variable
        return y

    def arguments(self, kind: str, given: Spec, x: Any) -> Spec:
        arguments = dict(given)
        if kind in ("dense", "conv2d", "lstm", "gru", "multi_head_attention") and "kernel_regularizer" in self.case:
            arguments.setdefault("kernel_regularizer", self.case["kernel_regularizer"])
        if kind == "embedding":
            arguments["input_dim"] = self.case["inputs"][x.name]["ids"]
        for key, value in arguments.items():
            if key.endswith("_regularizer"):
                arguments[key] = keras.regularizers.L1L2(**value)
            elif key.endswith("_initializer"):
                name, settings = typed(value)
                arguments[key] = class_in(keras.initializers, name)(**settings)
            elif key in ("padding", "target_shape") and isinstance(value, list):
                arguments[key] = tuple(value)
        return arguments


def objective(case: Spec, outputs: int) -> tuple[Any, Any, Any]:
    """The loss, the labels and the classes' weights."""
    name, arguments = typed(case["loss"])
    class_weight = {int(key): value for key, value in arguments.pop("class_weight", {}).items()} or None
    if name.endswith("categorical_crossentropy"):
        labels = whole_numbers("labels", [EXAMPLES], outputs)
        if "label_smoothing" in arguments:
            # Keras smooths only one-hot labels.
            name = "categorical_crossentropy"
        if name == "categorical_crossentropy":
            labels = np.eye(outputs, dtype="float32")[labels]
    elif name == "binary_crossentropy":
        labels = whole_numbers("labels", [EXAMPLES, outputs], 2).astype("float32")
    else:
        labels = 2 * noise("labels", [EXAMPLES, outputs])
    name = {"mse": "mean_squared_error", "mae": "mean_absolute_error"}.get(name, name)
    return class_in(keras.losses, name)(**arguments), labels, class_weight


def metric(spec: Any, loss: Any) -> Any:
    name, arguments = typed(spec)
    if name in ("accuracy", "mae", "mse"):
        return name
    if name == "auc" and loss.get_config().get("from_logits"):
        arguments["from_logits"] = True
    return class_in(keras.metrics, {"rmse": "root_mean_squared_error"}.get(name, name))(**arguments)


def rounded(values: Any) -> list[float]:
    return [float(f"{value:.6g}") for value in np.ravel(values)]


def run(case: Spec) -> Spec:
    keras.backend.clear_session()
    keras.utils.set_random_seed(1)
    inputs = {name: keras.Input(spec["shape"], name=name, dtype="int32" if "ids" in spec else "float32")
              for name, spec in case["inputs"].items()}
    graph = Graph(case)
    output = graph.build(case["layers"], next(iter(inputs.values())), inputs, "", True, Counter())
    model = keras.Model(inputs, output)
    result: Spec = {"shapes": {name: list(variable.shape) for name, variable in graph.variables.items()}, "initial": {}}
    for name, variable in graph.variables.items():
        values = variable.numpy()
        if case.get("updates") == 0 and (values.size >= LEAST_SAMPLE or len(np.unique(values)) <= 2):
            result["initial"][name] = rounded([values.mean(), values.std()])
        variable.assign(weights(name, list(variable.shape)))

    loss, labels, class_weight = objective(case, output.shape[-1])
    metrics = [metric(each, loss) for each in case.get("metrics", [])]
    model.compile(keras.optimizers.SGD(LEARNING_RATE), loss, metrics=metrics, run_eagerly=True)
    data = {name: features(name, spec) for name, spec in case["inputs"].items()}

    def observe() -> Spec:
        model.reset_metrics()
        model.test_on_batch(data, labels)
        # The first is the mean loss, and the second holds the others.
        compiled = model.metrics[1].metrics if metrics else []
        return {"outputs": rounded(model.predict_on_batch(data)[:PREDICTED]),
                "metrics": rounded([each.result() for each in [model.metrics[0], *compiled]])}

    result["before"] = observe()
    losses = []
    for step in range(case.get("updates", 10)):
        rows = slice(step * BATCH % EXAMPLES, step * BATCH % EXAMPLES + BATCH)
        model.reset_metrics()
        batch = {name: values[rows] for name, values in data.items()}
        losses.append(model.train_on_batch(batch, labels[rows], class_weight=class_weight, return_dict=True)["loss"])
    if not losses:
        return result
    result["losses"] = rounded(losses)
    result["after"] = observe()
    # How far each variable moved, and how far along a direction of noise.
    result["moves"] = {}
    for name, variable in graph.variables.items():
        shape = list(variable.shape)
        move = variable.numpy().astype("float64") - weights(name, shape)
        result["moves"][name] = rounded([np.linalg.norm(move), np.sum(move * noise(name + "/direction", shape))])
    return result


def main() -> None:
    lines = [f' "keras": "{keras.__version__}"']
    for name, case in CASES.items():
        fields = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in run(case).items())
        lines.append(f' "{name}": {{\n{fields}}}')
    (HERE / "layers_expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
