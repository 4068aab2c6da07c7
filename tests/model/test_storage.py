import json

import numpy as np
import pytest

from rulewright import InputError, load
from tests.model.random_models import COMBINERS, KINDS, random_combiner, random_rows, random_rule_model


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("kind", KINDS + COMBINERS)
def test_a_damaged_file_is_refused_or_still_works(kind, tmp_path):
    rng, path, refused = np.random.default_rng(0), tmp_path / "model.json", 0
    model = (random_rule_model if kind in KINDS else random_combiner)(2, kind)
    rows = random_rows(model, 0, 8)
    model.save(path)
    saved = path.read_text(encoding="utf-8")
    for _ in range(60):
        document = json.loads(saved)
        node, key = (options := list(places(document)))[rng.integers(len(options))]
        node[key] = [[], -3, 99, "other", None, 1e308, 0][rng.integers(7)]
        if rng.random() < 0.3:
            del node[key]
        path.write_text(json.dumps(document))
        try:
            loaded = load(path)
            predictions = loaded.predict(rows)
        except InputError:
            refused += 1
        else:
            assert len(predictions) == len(rows)
            assert str(loaded)
    assert refused > 30


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [1.0] * 9}, "rule 2: there are 9 weights"),
        ({"prefix_certainties": [0.5] * 9}, "rule 2: each of the . conditions needs one certainty"),
        ({"conditions": [{"column": "selet", "set": {"shape": "known"}}]}, "rule 2: there is no column 'selet'"),
    ],
)
def test_damage_that_a_kernel_would_not_notice_is_named(change, message, tmp_path):
    path = tmp_path / "model.json"
    random_rule_model(0, "stretching").save(path)
    document = json.loads(path.read_text(encoding="utf-8"))
    document["rules"][1] |= change
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"model.json is damaged: {message}"):
        load(path)


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", b"\x80\x04\x95", b"[1]", b'{"format": "rulewright-model", "ver']
)
def test_other_files_are_not_models(content, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match="not a Rulewright model"):
        load(tmp_path / "file")
