"""A line that is not data never becomes a class of a stream."""

import io

import pytest

import stream_clf as sc


def learnt(last_line, **options):
    rows = b"x,y\n" + b"1,good\n2,bad\n" * 600 + last_line
    model = sc.DynamicLogisticRegression()
    sc.learn(model, io.BytesIO(rows), label="y", **options)
    return model.classes_.tolist()


@pytest.mark.parametrize("label", ["go", "Total", "Good", "good."])
def test_a_slip_is_a_bad_line_unless_it_is_declared(label):
    line = f"3,{label}".encode()
    with pytest.raises(sc.DataError, match=r"line 1202: .* looks like a total"):
        learnt(line)
    with pytest.warns(sc.DataWarning, match="[Ss]kipped"):
        assert learnt(line, skip_bad_lines=True) == ["bad", "good"]
    assert label in learnt(line, classes=["bad", "good", label])


def test_one_of_many_classes_may_begin_another():
    with pytest.warns(sc.DataWarning, match="new class"):
        classes = learnt(b"3,oilseed\n4,oil\n5,good\n")
    assert classes == ["bad", "good", "oil", "oilseed"]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("n_repeats", [5, 400])
@pytest.mark.filterwarnings("ignore:.*new class")
def test_only_a_line_without_its_end_is_taken_to_be_cut(n_repeats, end):
    def classes(last_line, **options):
        rows = b"x,y\n" + b"1,good\n2,bad\n3,fair\n" * n_repeats + last_line
        model = sc.DynamicLogisticRegression()
        sc.learn(model, io.BytesIO(rows.replace(b"\n", end)), label="y", **options)
        return set(model.classes_.tolist()) - {"good", "bad", "fair"}

    with pytest.raises(sc.DataError, match=rf"line {3 * n_repeats + 2}: .* cut line"):
        classes(b"4,go")
    with pytest.warns(sc.DataWarning, match="[Ss]kipped"):
        assert not classes(b"4,go", skip_bad_lines=True)
    assert classes(b"4,go\n") == {"go"}
    assert classes(b"4,poor") == {"poor"}
    assert not classes(b"4,good")
