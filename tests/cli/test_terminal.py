from stream_clf.cli import terminal
from stream_clf.display import Table, facts_table


def test_a_table_is_never_cut_and_holds_no_markup(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    figure = "1234567890" * 15
    terminal.show([Table("", ["", "n"], [("[bold]a[/] :smile:", figure), ("日本\x1b", "1")])])
    header, first, second = capsys.readouterr().out.splitlines()
    assert first == f"  [bold]a[/] :smile:  {figure}"
    assert header == "n".rjust(len(first))
    assert second.endswith(" 1") and "\x1b" not in second
    assert len(second) == len(first) - 2  # two of its characters are double width


def test_prose_wraps_between_words_under_its_column(capsys):
    path = "/" + "x" * 120
    facts = [("Name", "word " * 30 + path), ("Absent", ""), ("Longer name", "short")]
    terminal.show([facts_table("", facts)])
    *wrapped, last = capsys.readouterr().out.splitlines()
    assert last == "  Longer name  short"
    assert " ".join(line[15:] for line in wrapped) == "word " * 30 + path
    assert [len(line) <= 100 for line in wrapped] == [True, True, False]
