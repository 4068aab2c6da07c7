"""A model as an ONNX graph: one input for each column, in double precision or as strings."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, assert_never

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from rulewright.export.formula import Apply, Expression, Input, IsIn, IsMissing, Program, Step
from rulewright.export.spellings import with_variants
from rulewright.model.inputs.cells import missing_values
from rulewright.model.schema import Column

_BINARY = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "=": "Equal",
}
_OTHERS = {
    "floor": "Floor",
    "abs": "Abs",
    "min": "Min",
    "max": "Max",
    "exp": "Exp",
    "ln": "Log",
    "sqrt": "Sqrt",
    "where": "Where",
}
_OUTPUTS = ("prediction", "probabilities")
# The oldest versions that have all these operators, so that older runtimes can load the file.
_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8


class _Graph:
    def __init__(self, column_names: Sequence[str], further: Iterable[str]) -> None:
        self._outputs = (*_OUTPUTS, *further)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._tensors: dict[Expression, str] = {}
        self._taken = {"", *column_names, *self._outputs}

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or self.fresh(f"node_{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.fresh(f"constant_{len(self.constants)}")))
        return self.constants[-1].name

    def declare(self, source: Input) -> Any:
        name = source.column.name
        self._tensors[source] = self.fresh(name) if name in ("", *self._outputs) else name
        kind = TensorProto.STRING if source.column.kind == "category" else TensorProto.DOUBLE
        declared = helper.make_tensor_value_info(self._tensors[source], kind, ["rows"])
        for code in missing_values(source.column):
            marked = self.node("Equal", self._tensors[source], self.constant(code))
            self._tensors[source] = self.node("Where", marked, self.constant(np.nan), self._tensors[source])
        return declared

    def tensor(self, expression: Expression) -> str:
        if expression not in self._tensors:
            self._tensors[expression] = self._render(expression)
        return self._tensors[expression]

    def _render(self, expression: Expression) -> str:
        match expression:
            case float():
                return self.constant(expression)
            case Input():
                return self._tensors[expression]
            case Step(_, value):
                return self.tensor(value)
            case IsMissing(source) if source.column.kind == "category":
                return self.tensor(IsIn(source, ("",)))
            case IsMissing(source):
                return self.node("IsNaN", self.tensor(source))
            case IsIn(source, texts):
                texts = with_variants(texts, source.column)
                lookup: Any = {"keys_strings": texts, "values_int64s": [1] * len(texts), "default_int64": 0}
                found = self.node("LabelEncoder", self.tensor(source), domain="ai.onnx.ml", **lookup)
                return self.node("Cast", found, to=TensorProto.BOOL)
            case Apply(operator, operands) if operator in _BINARY:
                return reduce(lambda left, right: self.node(_BINARY[operator], left, right), map(self.tensor, operands))
            case Apply(operator, operands):
                return self.node(_OTHERS[operator], *map(self.tensor, operands))
        assert_never(expression)


def _label_table(classes: Sequence[Any]) -> np.ndarray:
    """The classes, then what stands for no answer: ONNX has no null."""
    labels = np.array(classes)
    if labels.dtype.kind == "U":
        return np.array([*classes, ""], object)
    return np.append(labels, {"b": False, "f": np.nan}.get(labels.dtype.kind, np.iinfo(np.int64).min))


def _outputs(graph: _Graph, program: Program, rows: str) -> list[Any]:
    def column(expression: Expression, unanswered: float) -> str:
        if program.unanswered is not None:
            expression = Apply("where", (program.unanswered, unanswered, expression))
        return graph.node("Expand", graph.tensor(expression), rows)

    def output(name: str, kind: int, *shape: int) -> Any:
        return helper.make_tensor_value_info(name, kind, ["rows", *shape])

    classes = program.schema.classes
    if not classes:
        numbers = {"prediction": program.answer, **program.further}
        for name, number in numbers.items():
            graph.node("Identity", column(number, np.nan), output=name)
        return [output(name, TensorProto.DOUBLE) for name in numbers]
    labels, axis = _label_table(classes), graph.constant([1])
    winner = graph.node("Cast", column(program.answer, float(len(classes))), to=TensorProto.INT64)
    graph.node("Gather", graph.constant(labels), winner, output="prediction")
    shares = [graph.node("Unsqueeze", column(share, np.nan), axis) for share in program.probabilities]
    graph.node("Concat", *shares, axis=1, output="probabilities")
    return [
        output("prediction", helper.np_dtype_to_tensor_dtype(labels.dtype)),
        output("probabilities", TensorProto.DOUBLE, len(classes)),
    ]


def onnx_bytes(program: Program, printed: str) -> bytes:
    """`printed` is the model in words, which the file carries as its description."""
    # A model without conditions still needs an input, to know the number of rows.
    stand_in = next((column for column in program.schema.columns if not column.expression), Column("rows"))
    sources = [*program.inputs.values()] or [Input("rows", stand_in)]
    graph = _Graph([source.column.name for source in sources], program.further)
    inputs = [graph.declare(source) for source in sources]
    for step in program.steps:  # In order, so that rendering never recurses through a chain of steps.
        graph.tensor(step)
    outputs = _outputs(graph, program, graph.node("Shape", inputs[0].name))
    return helper.make_model(
        helper.make_graph(graph.nodes, "rulewright", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="rulewright",
        doc_string=printed,
    ).SerializeToString()
