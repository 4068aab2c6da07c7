"""Files that were once misread in silence, or refused: each with its right value."""

import bz2
import datetime as dt
import gzip
import io
import itertools
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rulewright import InputError, read_table
from rulewright.data.dataset import make_dataset
from rulewright.model.inputs.notation import strict_number
from rulewright.tables.numbers import spelled_numbers
from rulewright.tables.options import ReadingOptions
from rulewright.tables.problem import load_problems


def column(saved, *cells):
    frame = read_table(saved("a;b\n" + "".join(f"{cell};x\n" for cell in cells)))
    return [None if pd.isna(cell) else cell for cell in frame["a"]]


def problem_of(path):
    return load_problems([path], [ReadingOptions()])[0]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Größe grün", "cp1252"),
        ("année élève", "cp1252"),
        ("país Málaga", "cp1252"),
        ("preço não", "cp1252"),
        ("возраст да", "cp1251"),
        ("вік Київ", "cp1251"),
    ],
)
def test_a_few_letters_among_many_digits_tell_the_code_page(saved, words, encoding):
    name, word = words.split()
    text = f"rooms;{name};Home\n" + "".join(f"{n % 7};{100 + n};{[word, 'owner'][n % 2]}\n" for n in range(80))
    frame = read_table(saved(text.encode(encoding)))
    assert (frame.columns[1], frame["Home"][0]) == (name, word)


@pytest.mark.parametrize("cell", ["{'plan': 'b', 'os': 'ios'}", "['a', 'b', 'c']", "('a', 'b', 'c')"])
def test_single_quotes_within_double_ones_are_text(saved, cell):
    frame = pd.DataFrame({"id": range(30), "extra": cell, "y": "old"})
    assert read_table(saved(frame.to_csv(index=False))).astype(object).equals(frame.astype(object))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Oct-05", "Aug-12"], ["2005-10", "2012-08"]),
        (["OCT05", "DEC1999"], ["2005-10", "1999-12"]),
        (["2005M10", "2006M01"], ["2005-10", "2006-01"]),
        (["10/2005", "1/2006"], ["2005-10", "2006-01"]),
        (["2005Q4", "Q1 2006"], ["2005-10", "2006-01"]),
        (["4Q2001", "Q1-02", "3Q03"], ["2001-10", "2002-01", "2003-07"]),
        (["3. März 2002", "Okt 03", "14 févr. 2020", "1-dic-2021"], ["2002-03-03", "2003-10", "2020-02-14", "2021-12"]),
        (["Thu Nov 14 23:00:05 2002", "Mon Feb  5 01:00:00 2024"], ["2002-11-14 23:00:05", "2024-02-05 01:00"]),
        (["2024-W07", "2024-W08"], ["2024-02-12", "2024-02-19"]),
        (["01JAN2020:10:30:00", "02FEB2021:00:00:05.5"], ["2020-01-01 10:30", "2021-02-02 00:00:05.5"]),
        (["17/11/69", "18/07/50", "04/09/03"], ["1969-11-17", "1950-07-18", "2003-09-04"]),
        (["17/11/26", "18/07/33"], ["2026-11-17", "2033-07-18"]),
    ],
)
def test_dates_in_other_spellings(saved, cells, expected):
    assert column(saved, *cells) == list(map(pd.Timestamp, expected))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["14:54", "0:06"], [14.9, 0.1]),
        (["2:30 PM", "12:15 am"], [14.5, 0.25]),
        (["1 day, 2:30:00", "0 days 00:45:00"], [26.5, 0.75]),
        (["1h 30m", "45 min", "PT2H"], [1.5, 0.75, 2]),
        (["59:30", "1:02:00"], [59.5, 62]),
        (["105.1 kg", "54 kg", "", "7.5kg"], [105.1, 54, None, 7.5]),
        (["1,5 °C", "-2 °C"], [1.5, -2]),
        (["<0.01", "0.013", "> 0.5"], [0.01, 0.013, 0.5]),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        (["1", "2", ">2"], ["1", "2", ">2"]),
        (["<0.5", ">=0.5"], ["<0.5", ">=0.5"]),
        (["NA", "EMEA", "LATAM", ""], ["NA", "EMEA", "LATAM", None]),
    ],
)
def test_ordered_values_and_what_only_looks_like_them(saved, cells, expected):
    assert column(saved, *cells) == expected


@pytest.mark.parametrize(("decimal", "unit"), [(".", ""), (",", ""), (".", "%"), (",", "m/s"), (".", "h:mm")])
def test_whole_columns_are_read_as_single_cells_are(decimal, unit):
    parts = (
        ["", "$", "-", "$-", "<"],
        ["1", "0", "12,345", "1.234", "0,123", "1.234,5", "1,234.56", "1:30"],
        ["", unit, f" {unit}", "x"],
    )
    cells = sorted({"".join(each).strip() for each in itertools.product(*parts)})
    expected = np.array([strict_number(cell, decimal, unit) for cell in cells], float)
    np.testing.assert_allclose(spelled_numbers(pa.chunked_array([cells]), decimal, unit), expected, rtol=1e-15)


def test_a_frequent_word_among_many_numbers_is_asked_about(saved):
    with pytest.raises(InputError, match="missing='unknown'"):
        column(saved, *range(20, 40), *["unknown"] * 12)


def test_arff_follows_its_declarations(saved):
    text = '@relation r\n@attribute seen date "yy-MM-dd"\n@attribute area {NA,EU,null}\n@attribute y {a,b}\n@data\n'
    dataset = problem_of(saved(text + "22-02-21,null,a\n21-05-26,NA,b\n23-03-07,?,b\n")).dataset()
    assert dataset.schema.columns[1].categories == ("NA", "null")
    assert dataset.values[0, 0] == (dt.date(2022, 2, 21) - dt.date(1970, 1, 1)).days
    np.testing.assert_array_equal(dataset.values[:, 1], [1, 0, np.nan])


def test_a_saved_index_is_neither_target_nor_feature(tmp_path):
    pd.DataFrame({"patient": [7, 3, 9], "x": 1.5, "group": list("aba")}).set_index("patient").to_parquet(tmp_path / "t")
    problem = problem_of(tmp_path / "t")
    assert (problem.target.name, list(problem.features)) == ("group", ["x"])


def test_parquet_and_its_frame_give_one_dataset(tmp_path):
    frame = pd.DataFrame(
        {
            "binary": [b"a", b"b", None, b"a"],
            "duration": pd.to_timedelta([1, 36, None, 5], "h"),
            "objects": pd.Series([dt.timedelta(hours=n) for n in range(4)], dtype=object),
            "time": [dt.time(n, 30) for n in range(4)],
            "grade": pd.Categorical([3, 1, 10, 3]),
            "code": ["1", "2", "1", "30"],
            "y": list("abab"),
        }
    )
    frame.to_parquet(tmp_path / "t")
    ours, theirs = (
        make_dataset(f.drop(columns="y"), f["y"], "classification") for f in (read_table(tmp_path / "t"), frame)
    )
    assert ours.schema == theirs.schema
    np.testing.assert_array_equal(ours.values, theirs.values)
    assert ours.values[1].tolist() == [1, 1.5, 1 / 24, 1.5, 0, 1]


def test_codes_that_come_late_in_a_long_file_stay_codes(saved):
    frame = read_table(saved("a,b,c\n" + "1,2.5,3\n10,2.5,4\n" * 70_000 + "01,2.5,3\n010,2.5,3\n"))
    assert (list(frame["a"].cat.categories), frame["c"].dtype) == (["01", "010", "1", "10"], np.int64)


@pytest.mark.parametrize("package", ["stata", "old stata", "sav", "xport"])
def test_files_of_statistics_packages(tmp_path, package):
    frame, labels = pd.DataFrame({"x": [1.5, np.nan], "sex": [2, 1]}), {"sex": {1: "female", 2: "male"}}
    if "stata" in package:
        frame.to_stata(tmp_path / "t", write_index=False, value_labels=labels, version=114 if "old" in package else 118)
    else:
        write = getattr(pytest.importorskip("pyreadstat"), f"write_{package}")
        write(frame, tmp_path / "t", **{"variable_value_labels": labels} if package == "sav" else {})
    read = read_table(tmp_path / "t")
    np.testing.assert_array_equal(read["x"], frame["x"])
    assert read["sex"].tolist() == ([2, 1] if package == "xport" else ["male", "female"])


def zipped(content):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/t.csv", content)
        archive.writestr("__MACOSX/data/._t.csv", "x")
    return stream.getvalue()


@pytest.mark.parametrize("pack", [zipped, lambda content: bz2.compress(content, 1)])
def test_other_packings(saved, pack):
    assert read_table(saved(pack(b"a,b\n1,x\n2,y\n")))["a"].tolist() == [1, 2]


def test_a_zip_of_another_method_is_refused_with_the_remedy(saved):
    content = bytearray(zipped(b"a,b\n1,x\n2,y\n"))
    content[8] = content[content.index(b"PK\x01\x02") + 10] = 9  # Deflate64, in the file's header and in the directory.
    with pytest.raises(InputError, match="Unpack it"):
        read_table(saved(bytes(content)))


def test_further_header_rows_and_titles_of_sections_are_skipped(saved):
    head = 'Time,Q1,Q2\nSeconds taken,How old?,Happy?\n"{""Id"":1}","{""Id"":2}","{""Id"":3}"\n'
    frame = read_table(saved(head + "5,33,No\n" * 4 + "\n\nLate answers\n" + "6,40,Yes\n" * 2 + "\nTotal time: 32\n"))
    assert frame["Q1"].tolist() == [33] * 4 + [40] * 2
    assert any("line 10" in note for note in frame.attrs["notes"])


def test_a_firm_called_total_is_a_row(saved):
    rows = "name,a,b\n" + "".join(f"Firm{n},{10 * n},{n}\n" for n in range(8))
    assert [len(read_table(saved(rows + last))) for last in ("Total Energies,31,9\n", "Total sales,280,28\n")] == [9, 8]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gzip.compress(b"1,2\n" * 250_000) * 1200, "unpacks to over 100 MB"),
        (lambda: b"a,b\n" + b"1," * 5_000_001, "over 10,000,000 characters"),
        (
            lambda: (
                "@relation r\n" + "".join(f"@attribute a{n} real\n" for n in range(3000)) + "@data\n" + "{}\n" * 200_000
            ),
            "600,000,000 cells",
        ),
    ],
)
def test_a_file_past_a_limit_is_refused(saved, make, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(make()))


def test_far_off_codes_and_leaks_are_named_and_ordinary_columns_are_not(saved):
    random = np.random.default_rng(0)
    y, row = random.random(300) < 0.3, np.arange(300)
    table = {
        "coded": np.where(row % 9, random.normal(20, 5, 300).round(1), -200),
        "refused": np.where(row % 30 > 1, random.integers(18, 90, 300), 9998 + row % 30),
        "skewed": random.lognormal(0, 1.5, 300).round(),
        "strong": (random.normal(size=300) + 2 * y).round(2),
        "recovered": (y * random.uniform(5, 900, 300)).round(2),
        "left_on": np.where(y, pd.date_range("2024", periods=300).astype(str), ""),
        "target": y,
    }
    notes = problem_of(saved(pd.DataFrame(table).to_csv(index=False))).notes
    assert [note.split()[0] for note in notes if "missing=" in note] == ["-200", "9999", "9998"]
    assert [note.split()[0] for note in notes if "gives the target away" in note] == ["'recovered'", "'left_on'"]


@pytest.mark.parametrize("words", ["età città è", "½ £ µg", "à Île", "да нет", "ціна Київ"])
def test_short_words_and_signs_tell_the_code_page(saved, words):
    text = "a;b\n" + "".join(f"{n}.5;{word}\n" for n, word in enumerate(words.split() * 20))
    frame = read_table(saved(text.encode("cp1251" if words[0] > "Ѐ" else "cp1252")))
    assert set(frame["b"]) == set(words.split())


def test_one_impossible_day_does_not_put_the_year_first(saved):
    with pytest.raises(InputError, match=r"line 22.*'31/04/24' is not a date"):
        column(saved, *(f"{day}/03/24" for day in range(10, 30)), "31/04/24")


def test_parquet_keeps_the_order_of_its_categories(tmp_path):
    sizes = pd.Categorical(["large", "small", None, "medium"] * 5, ["tiny", "small", "medium", "large"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "stars": pd.Categorical([5, 1, 3, 1] * 5, ordered=True), "y": sizes[::-1]})
    frame.to_parquet(tmp_path / "t", row_group_size=3)
    dataset = problem_of(tmp_path / "t").dataset()
    size, stars = dataset.schema.columns
    assert (size.categories, size.ordered, stars.kind) == (("tiny", "small", "medium", "large"), True, "number")
    assert dataset.schema.grades == ("small", "medium", "large")
    frame[["size", "stars"]].assign(size=[1.5, 2, 2, 4, 7] * 4).to_parquet(tmp_path / "t")
    stars = problem_of(tmp_path / "t")
    assert stars.dataset().schema.grades == (1, 3, 5) and "ordinal, 1 (10), 3 (5), 5 (5)" in stars.notes[1]
