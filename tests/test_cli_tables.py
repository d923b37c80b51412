"""Tables as people save them: the same values as a clean file, or an error that names the cause."""

import re

import duckdb
import numpy as np
import pytest

from mtlcvx.cli import reading
from mtlcvx.cli.arguments import parse
from mtlcvx.cli.dataset import read_dataset
from mtlcvx.cli.labels import Names

HEADER = "site,size,rate,y\n"
ROWS = "007,1200.5,-2,1.5\nNA,3.25,4,2.5\n1.0,7,1,0.25\n007,1,0,3\nNA,2,5,4\n1.0,9,3,-1\n"
CLEAN = HEADER + ROWS
X = [[1200.5, -2], [3.25, 4], [7, 1], [1, 0], [2, 5], [9, 3]]
Y = [1.5, 2.5, 0.25, 3, 4, -1]
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def read(tmp_path):
    def read(content, *options, name="table.csv", command="fit"):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        words = [command, str(path), "--task", "site", "--target", "y", *options]
        return read_dataset(parse(words + ["--weights=W"] * (command != "fit")), None)

    return read


def assert_clean(data):
    assert data.X.to_numpy().tolist() == X and data.y.tolist() == Y
    assert [data.tasks[t] for t in data.task_index] == ["007", "NA", "1.0"] * 2
    assert [name.lower() for name in data.features] == ["size", "rate"]


def indexed(corner):
    return f"{corner},{HEADER}" + "".join(f"{k},{row}\n" for k, row in enumerate(ROWS.split()))


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("2.5\n", "2.5\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".5", ",5").replace(".25", ",25"),
    "points for thousands": SEMICOLONS.replace("1200.5", "1.200,5").replace("3.25", "3,25"),
    "commas for thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "spaces for thousands": CLEAN.replace("1200.5", "1\u202f200.5"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "stray spaces": CLEAN.replace(",", " , ").replace("NA", "NA\xa0", 1),
    "NUL after a label": CLEAN.replace("NA", "NA\0", 1),
    "capital header": HEADER.upper() + ROWS,
    "title": "y by site, 2024\n\n" + CLEAN,
    "padded title": "Results,,,\n,,,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\nNA", "\n\n  \n,,,\nNA") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "pandas index": indexed(""),
    "pandas index saved twice": indexed("Unnamed: 0"),
    "R row names": indexed('""'),
    "Rdatasets row names": indexed("rownames"),
    "write.table": re.sub(r"[a-z]+|NA", r'"\g<0>"', indexed("")[1:]).replace(",", " "),
    "write.table with commas": indexed("")[1:],
    "aligned": re.sub(r"([^,\n]+),?", lambda cell: f"{cell[1]:>9}", CLEAN),
    "aligned under a title": "Results of 2024\n\n"
    + CLEAN.replace(",", " \t ", 5).replace(",", "  "),
    "separator after the rows only": HEADER + ROWS.replace("\n", ",\n"),
    "rows without a target": CLEAN + "new,1,2,\nNA,x,2,NA\nSource: a survey,,,\n",
}


@pytest.mark.parametrize("form", SAME)
def test_same_values(read, form):
    assert_clean(read(SAME[form]))


REFUSED = {
    "after empty lines": ("\n\n" + CLEAN.replace("\nNA,2,", "\n\nNA,x,"), "line 9, column 'size'"),
    "after a tall cell": (
        CLEAN.replace("NA,", '"N\nA",').replace(",9,", ",x,"),
        "line 9, column 'size': 'x'",
    ),
    "underscore": (CLEAN.replace(",9,", ",1_0,"), "'1_0' is neither a plain number"),
    "space in a cell": (CLEAN.replace(",", " ").replace("1.0", "a b", 1), "quote a cell"),
    "overflow": (CLEAN.replace(",9,", ",1e999,"), "'1e999' is neither a finite number"),
    "bad target": (CLEAN.replace("0.25", "lost"), "line 4, column 'y': 'lost'"),
    "no task": (CLEAN.replace("NA,2", " ,2"), "line 6, column 'site': the cell is empty"),
    "short line": (CLEAN.replace("7,1,0.25", "7,1"), "line 4 has fewer cells"),
    "long line": (CLEAN.replace("3.25", "3,25"), "line 3 has more cells"),
    "long by an empty cell": (CLEAN.replace("3.25,4,2.5", "3,25,4,"), "line 3 has more cells"),
    "late ragged line": (HEADER + ROWS * 5000 + "NA,1\n", "line 30002 has fewer cells"),
    "header lacks a name": (CLEAN.replace("rate,", ""), "name every column"),
    "open quote": (CLEAN.replace("NA,2", '"NA,2'), "line 6"),
    "no header": (ROWS, "no column 'site'. Its header is: '007'"),
    "header sorted down": (ROWS + CLEAN, "line 1 looks like data"),
    "header twice": (CLEAN + CLEAN, "line 8, column '(size|y)'"),
    "repeated name": (CLEAN.replace("rate", "size"), "2 columns named 'size'"),
    "nameless values": (CLEAN.replace("rate", ""), "Column 3 .* has values but no name"),
    "text column": ("site,y,id\n" + "".join(f"a,{k},p{k}\n" for k in range(12)), "--ignore 'id'"),
    "level in another case": ("site,y,x\na,1,Red\na,2,red\na,4,red\n", "'Red' differs from 'red'"),
    "total by name": (CLEAN + "Total,1,2,3\n", "line 8, column 'site': 'Total'"),
    "total by sum": (CLEAN + "all,1222.75,11,10.25\n", "line 8 is the sum of the rows above"),
    "total of some columns": (CLEAN + "all,1222.75,,10.25\n", "line 8 is the sum of the rows"),
    "task in another case": (CLEAN.replace("NA,2", "na,2"), "differs from"),
    "task with a full stop": (CLEAN.replace("NA,2", "NA.,2"), "differs from"),
    "task in wide letters": (CLEAN.replace("NA,2", "\uff2e\uff21,2"), "differs from"),
    "two decimal marks": (SEMICOLONS.replace("3.25", "3,25"), "another decimal mark"),
    "comma in doubt": (CLEAN.replace(",4,", ',"4,000",'), "line 3, column 'rate'.*--decimal"),
    "point in doubt": ("site;x;y\na;1.200;1,5\na;3;2,5\na;4;7\n", "line 2, column 'x'.*--decimal"),
    "only a header": (HEADER, "no rows"),
    "nothing": ("\n", "is empty"),
    "another encoding": (CLEAN.replace("NA", "Né").encode("cp1252"), "--encoding"),
    "cut Parquet": (b"PAR1 and no more PAR1", "damaged"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_refused_with_the_cause(read, form):
    content, message = REFUSED[form]
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_in_doubt(read):
    doubtful = "site;x;y\na;1,200;1\na;3;2\na;4;7\na;5;9\n"
    assert read(doubtful, "--decimal", "point").X.iat[0, 0] == 1200
    assert read(doubtful, "--decimal", "comma").X.iat[0, 0] == 1.2
    assert read(doubtful.replace(";9", ";9,5")).X.iat[0, 0] == 1.2
    assert read(doubtful.replace("1,200", "1,200,000")).X.iat[0, 0] == 1_200_000
    assert read(doubtful.replace(",", ".").replace(";", ",")).X.iat[0, 0] == 1.2
    assert_clean(read(CLEAN.encode("utf-16"), "--encoding", "utf-16"))
    assert_clean(read(CLEAN.replace(",", " "), "--separator", " "))
    assert_clean(read(CLEAN.replace("\n", ",note\n"), "--ignore", "NOTE"))
    assert len(read(CLEAN + "na,1,2,3\nTotal,1,2,3\n", "--as-typed").tasks) == 5


def test_labels_that_look_like_one_number_stay_apart_with_a_note(read, capsys):
    assert read(CLEAN.replace("NA", "7")).tasks == ["1.0", "007", "7"]
    assert "'007' and '7' are taken as two labels" in capsys.readouterr().err


@pytest.mark.parametrize(
    "labels", [("yes", "no", " Yes", "NO ", "yes", "no"), ("1", "0", "1.0", "0.0", "1", "0")]
)
def test_spellings_of_a_class_are_one_class(read, labels):
    table = "site,x,y\n" + "".join(f"a,{k * k},{label}\n" for k, label in enumerate(labels))
    data = read(table)
    assert data.classes == [labels[1], labels[0]] and data.y.tolist() == [1, -1] * 3
    assert read(table, "--positive", labels[1]).y.tolist() == [-1, 1] * 3
    with pytest.raises(ValueError, match="line 8, column 'y': 'maybe' is one of 3 classes"):
        read(table + "a,1,maybe\n")


def test_logical_features_are_zero_and_one(read):
    assert read("site,x,y\na,TRUE,1\na,false,2\n").X.to_numpy().tolist() == [[1], [0]]


@pytest.mark.parametrize("name", ["t[12].csv", "t*.csv", "it's');--.csv", "site=x.csv.gz"])
def test_a_file_name_is_only_a_name(read, name):
    read(CLEAN.replace("1200.5", "1"), name="t1.csv")
    assert_clean(read(CLEAN, name=name))


def test_parquet_keeps_labels_and_every_bit(read, tmp_path):
    rows = "('007', 0.1::FLOAT, pi(), 1), ('NA', 2, 1e-300, 2), ('007', 3, 1.234, 5)"
    duckdb.sql(f"FROM (VALUES {rows}) t(site, a, b, y)").write_parquet(str(tmp_path / "t.parquet"))
    data = read(None, "--decimal", "comma", name="t.parquet")
    assert data.tasks == ["007", "NA"]
    assert data.X.to_numpy().tolist() == [[float(np.float32(0.1)), np.pi], [2, 1e-300], [3, 1.234]]
    rows = rows.replace("1e-300", "NULL")
    duckdb.sql(f"FROM (VALUES {rows}) t(site, a, b, y)").write_parquet(str(tmp_path / "t.parquet"))
    with pytest.raises(ValueError, match="row 2, column 'b': the cell is empty"):
        read(None, name="t.parquet", command="check")
    assert read(None, name="t.parquet").X["b"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS", "MAX_COLUMNS"])
def test_size_limits(read, monkeypatch, limit):
    monkeypatch.setattr(reading, limit, 3)
    with pytest.raises(ValueError, match=f"more than 3 {limit[4:].lower()}"):
        read(CLEAN)


def test_dates_as_a_feature(read):
    text = "site,when,y\na,1970/01/02,1\na,1970-01-02 01:00+01:00,2\na,1970-01-01T00:00:30,4\n"
    assert read(text, command="check").X.tolist() == [[86_400], [86_400], [30]]
    assert read(f"{text}a,NaT,5\n").X["when"].dt.second.fillna(-1).tolist() == [0, 0, 30, -1]
    with pytest.raises(ValueError, match=r"line 5, column 'when': '1970-02-30'"):
        read(f"{text}a,1970-02-30,5\n")


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "NaN", ".", "#N/A"])
def test_fit_keeps_a_gap_and_check_refuses_it(read, gap):
    text = SEMICOLONS.replace(".5", ",5").replace(".25", ",25")
    holed = text.replace(";3,25;", f";{gap};")
    assert read(holed).X["size"].fillna(3.25).tolist() == [row[0] for row in X]
    with pytest.raises(ValueError, match="line 3, column 'size'"):
        read(holed, command="check")
    with pytest.raises(ValueError, match="line 3, column 'y': the target is missing"):
        read(text.replace(";2,5\n", f";{gap}\n"), command="check")


def test_text_is_a_category_but_not_for_check(read):
    text = "site,grade,code,y\n" + "a,K,1,none\na,1,2,mild\na,K,1,severe\n" * 2 + "a,1,1,NA\n"
    data = read(text, "--categorical", "code")
    assert [list(data.X[name].cat.categories) for name in data.X] == [["1", "K"], ["1", "2"]]
    assert data.classes == ["mild", "none", "severe"] and data.y.tolist() == [1, 0, 2] * 2
    with pytest.raises(ValueError, match="--ignore 'grade'"):
        read(text.replace("NA", "mild"), command="check")


def test_parquet_times_do_not_depend_on_the_machines_zone(read, tmp_path, monkeypatch):
    rows = "(TIMESTAMPTZ '2024-01-01 23:30:00+00', 1, 1), (TIMESTAMPTZ '2024-01-02 00:00+00', 2, 3)"
    duckdb.sql(f"FROM (VALUES {rows}) t(site, a, y)").write_parquet(str(tmp_path / "t.parquet"))
    connect = duckdb.connect
    monkeypatch.setattr(
        duckdb, "connect", lambda **options: connect(**options).execute("SET TimeZone='Asia/Tokyo'")
    )
    tasks = read(None, name="t.parquet").tasks
    assert tasks == ["2024-01-01 23:30:00+00", "2024-01-02 00:00:00+00"]
    assert Names(["2024-01-02 09:00:00+09", "2024-01-02 08:30:00+09"]).find(tasks[0]) == [1]
