import pytest

from recio.errors import LabelError
from recio.sources.recordio._lst import read_lst


def read(tmp_path, text):
    (tmp_path / "a.lst").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [entry[:3] for entry in read_lst(tmp_path / "a.lst")]


@pytest.mark.parametrize(
    "text",
    [
        "4\t1.000000\tcat/a b.jpg\n9\t0\t女/c,d.jpg",
        "\ufeff4\t1\tcat/a b.jpg\r\n9\t0\t女/c,d.jpg\r\n",
        "4\t1\tcat/a b.jpg\r9\t0\t女/c,d.jpg\r",
        "\n# made by hand\n4\t1\tcat/a b.jpg\n\n\t\t\n9\t0\t女/c,d.jpg\n\n",
        "index\tlabel\tpath\n4\t1\tcat/a b.jpg\n9\t0\t女/c,d.jpg\n",
        "4 \t 1 \t cat/a b.jpg\t\t\n9.0\t0\t女/c,d.jpg \n",
        "id label path\n4 1 cat/a b.jpg\n9  0  女/c,d.jpg\n",
        'id,label,path\n4,1,cat/a b.jpg\n9, 0, "女/c,d.jpg"\n,,\n',
        "4;1;cat/a b.jpg\n9;0;女/c,d.jpg\n",
        '"4"\t"1"\t"cat/a b.jpg"\n9\t0\t"女/c,d.jpg"\n',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [(4, (1.0,), "cat/a b.jpg"), (9, (0.0,), "女/c,d.jpg")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\t1\ta.jpg\n\n1\tb.jpg\n", "line 3: it has 2 fields"),
        ("0\tcat\ta.jpg\n", "line 1: the label 'cat' is not a number"),
        ("0;1,5;a.jpg\n", "line 1: the label '1,5' is not a number"),
        ("a.jpg\t0\t1\n", "line 1: the id 'a.jpg'"),
        ("-1\t0\ta.jpg\n", "line 1: the id '-1'"),
        ("0 1 a.jpg\n1 1 2019 trip.jpg\n", "line 2: .* unclear where its path starts"),
        ("label,id,path\n1,0,a.jpg\n", "line 1: its header has the columns in another order"),
        (",id,label,path\n0,5,1,a.jpg\n", "line 1: its header has the columns in another order"),
        ("0\t1\ta.jpg\n".encode("utf-16"), "line 1: it is not UTF-8"),
        pytest.param("0\t" * (1 << 20), "line 1: it is longer than the limit", id="endless"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, text, message):
    with pytest.raises(LabelError, match=message):
        read(tmp_path, text)
