import pytest

from sigsim import InputError
from sigsim.steps.weights import read_weights


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "w.txt").write_bytes(text.encode(encoding))
    return read_weights(tmp_path / "w.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "1\n0.5\n2e1\n",
        "weight\r\n1\r\n\r\n .5 \r\n20",
        "# a comment\n1, 0.5, 20\n",
        "1 0.5 20",
        "a;b;c\n1;0.5;20\n",
        '"1",\n"0.5",\n"20",\n',
    ],
)
def test_numbers(text, encoding, tmp_path):
    weights = read(tmp_path, text, encoding)
    assert (list(weights.values()) if isinstance(weights, dict) else list(weights)) == [1, 0.5, 20]


def test_names(tmp_path):
    assert read(tmp_path, "feature,weight\nb,2\na b,1\n") == {"b": 2, "a b": 1}
    assert read(tmp_path, "16S\ta\n2\t1\n") == {"16S": 2, "a": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,5\n1,5\n", "line 1.*with . for decimals"),
        ("1\nx\n", "line 2: 'x' is not a weight"),
        ("nan\n1\n", "line 1: 'nan'"),
        ("1\n#DIV/0!\n", "line 2: '#DIV/0!'"),
        ("1\n-1\n", "line 2: '-1'"),
        ("a,1\na,2\n", "line 2: 'a' has a weight already"),
    ],
)
def test_bad_weights_are_named(text, message, tmp_path):
    with pytest.raises(InputError, match=rf"w\.txt, {message}"):
        read(tmp_path, text)
