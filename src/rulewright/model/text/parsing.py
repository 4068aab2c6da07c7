"""A model of any kind from its text, and a derived column from its definition."""

import re

from rulewright.errors import InputError, concerning
from rulewright.model.combiner import CombinerModel
from rulewright.model.links import LINKS
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Column, Schema
from rulewright.model.text.blend_rules import read_combiner
from rulewright.model.text.combiners import BLENDING, WEIGHING
from rulewright.model.text.document import read_statements
from rulewright.model.text.printing import METHODS, MINIMUM, RISK
from rulewright.model.text.rule_models import START, read_rule_model, stated_method
from rulewright.model.text.statements import Heading
from rulewright.model.text.syntax import parse_statement, statement_lines


def parse_model(text: str, source: str = "the text", schema: Schema | None = None) -> RuleModel | CombinerModel:
    lines = list(statement_lines(text))
    first = " ".join(lines[0][1].split()) if lines else ""
    combines = BLENDING in first or WEIGHING in first
    if not stated_method(first) and not combines:
        raise InputError(
            f"{source} is damaged, or is not a Rulewright model. A model is JSON, or text whose first line is like "
            f"`outcome: {METHODS['add']}`"
        )
    title = lines[0][1].lstrip().removeprefix(RISK) if LINKS["odds"].headings["add"] in first else lines[0][1]
    ((_, heading),) = read_statements([(lines[0][0], title)], "heading", source).each(Heading)
    # A slip in the sentence about AND must not quietly leave the product in force.
    methods = [sentence for link in LINKS.values() for sentence in link.headings.values()]
    known = "|".join(map(re.escape, [*methods, MINIMUM, BLENDING, WEIGHING]))
    if rest := re.sub(rf"{START}|{known}|[\d,]+ (rule|condition)s?[,.]?", "", heading.sentences).strip():
        raise InputError(f"{source}, line {lines[0][0]}: cannot read {rest!r}. Start a remark of your own with #.")
    if combines:
        return read_combiner(heading, lines[1:], source)
    return read_rule_model(heading, read_statements(lines[1:], "rules_statement", source), schema)


def parse_derived(text: str, schema: Schema) -> Column:
    """The column that `name = expression` defines over the schema's own columns, ready for `append_derived`."""
    with concerning(f"Cannot derive {text!r}"):
        name, expression = parse_statement(text, "definition")
        return schema.with_derived([Column(name, expression=expression)]).columns[-1]
