"""An error that names a flag is followed, and the command then works."""

import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stream_clf.cli.app import run

pytestmark = pytest.mark.slow

ROWS = "".join(f"{n % 7}.5,{'ab'[n % 2]},{'yes' if n % 7 > 2 else 'no'}\n" for n in range(40))
TABLE = f"x,k,y\n{ROWS}"
FILES = {
    "t.csv": TABLE,
    "other.csv": TABLE + "30.5,c,no\n",
    "word.csv": TABLE + "none,a,no\n",
    "blank.csv": TABLE + "1.5,a,\n",
    "marked.csv": TABLE + "1.5,a,NA\n",
    "dotted.csv": TABLE + "1.5,a,yes.\n",
    "three.csv": TABLE + "1.5,a,maybe\n" * 3,
    "long.csv": TABLE + "1.5,a,no,more\n",
    "quote.csv": TABLE + '1.5,"a,no\n2.5,b,no\n',
    "late.csv": "x,k,y\n" + "1.5,a,\n" * 1000 + ROWS,
    "later.csv": TABLE + ROWS * 25 + "1.5,a,maybe\n",
    "one.csv": "x,y\n1,no\n2,no\n",
    "codes.csv": "x,y\n1,0\n2,1\n3,0\n4,1\n",
    "named.csv": "x,y\n1,no\n2,yes\n",
    "dates.csv": "day,x,y\n" + "2021-04-03,1,no\n2021-04-04,2,yes\n" * 10 + "never,3,no\n",
    "regions.csv": "region,x,y\nEU,1,no\nNA,2,yes\n",
    "tags.csv": 'x,y\n1,"red, dark|blue"\n2,blue\n',
    "text.csv": "note,x,y\n"
    + "".join(f"parcel {n}0 came on day {n}1,{n % 7},{n % 2}\n" for n in range(30)),
    "doubt.csv": "x,2,y\n1,2,a\n2,3,b\n",
    "bare.csv": ROWS,
    "more.csv": "".join(f"id{n},{n},{row}\n" for n, row in enumerate(ROWS.split())),
    "latin.csv": (TABLE + "1.5,é,no\n").encode("latin-1"),
    "wide.csv": TABLE.encode("utf-16"),
    "csv.svm": TABLE,
    "csv.parquet": TABLE,
    "csv.npy": TABLE,
    "t.svm": "1 1:1 2:1\n-1 2:3\n1 1:2\n-1 2:1\n",
    "svm.csv": "1 1:1 2:1\n-1 2:3\n",
    "u.vw": "1 | 1:1 2:1\n-1 | 2:3\n",
    "wide.svm": "1 1:1\n-1 2:1\n".encode("utf-16"),
    "lists.svm": "1,2 1:1\n2 2:1\n1 1:2\n3 2:2\n",
    "some.svm": "1 1:1\n2:1\n2 2:1\n",
    "names.vw": "1 |a red\n-1 |a blue\n",
    "either.csv": 'x,y\n"1,250",no\n"2,500",yes\n',
    "marks.csv": "x;y\n" + "1.250;no\n2;yes\n" * 600 + "1,5;no\n",
    "points.csv": "x;y\n1.250;no\n2;yes\n",
    "coded.csv": "x,k,y\n(1),a,no\n(2),b,yes\n",
    "total.csv": TABLE + "99.5,a,all\n",
    "spaced.csv": "x,y\n1,red\n2,blue\n3,red blue\n",
    "units.csv": "x,k,y\n$1,a,no\n$2,b,yes\n£3,a,no\n",
    "titled.csv": "Sales,2024\n" * 40 + "x,k,y\n" + ROWS,
    "semicolons.csv": "x;y;n\n1;no;a,b\n2;yes;c\n",
    "parts/k=a/p.csv": "x,y\n1,no\n2,\n",
    "parts/k=b/p.csv": "x,y\n3,yes\n",
    "t.tsv": TABLE.replace(",", "\t"),
    "latin.jsonl": '{"x": "é", "y": 0}\n{"x": "a", "y": 1}\n'.encode("latin-1"),
    "some.jsonl": '{"x": 1, "y": 0}\n{"x": 2}\n{"x": 3, "y": 1}\n',
    "nested.jsonl": '{"x": 1, "words": ["a"], "y": 0}\n{"x": 2, "words": ["b"], "y": 1}\n',
    "gaps.jsonl": '{"x": 1, "v": null, "y": 0}\n{"x": 2, "v": [1, 2], "y": 1}\n',
    "lists.jsonl": '{"x": 1, "y": ["a", "b"]}\n{"x": 2, "y": ["b"]}\n',
    "some.fasttext": "__label__a red wine\nplain water\n__label__b white wine\n",
    "csv.arrow": TABLE,
    "kernel.svm": "1 0:1 1:4 2:1 3:1\n-1 0:2 1:1 2:4 3:1\n1 0:3 1:1 2:1 3:4\n",
    "narrow.svm": "2 2 2\n0 0:1\n1 1:1\n",
    "broad.svm": "2 3 2\n0 0:1\n1 2:1\n",
    "spaces.vw": "1 |a 1:1 |b 1:2\n-1 |a 2:1\n",
}
MADE = [
    "convert t.csv --label y -o t.zarr",
    "convert other.csv --label y -o other.zarr",
    "convert t.svm -o svm.zarr",
    "convert names.vw --hash-bits 4 -o names.zarr",
    "fit t.csv --label y -m lda -o lda.sclf",
    "fit other.csv --label y -m lda -o other.sclf",
    "fit t.csv --label y -m centroid -o centroid.sclf",
    "fit three.csv --label y -m lda -o three.sclf",
    "fit codes.csv --label y -m lda -o codes.sclf",
    "fit bare.csv --label 3 -m lda -o bare.sclf",
    "fit t.csv --label y -m lda --standardize -o scaled.sclf",
    "fit other.csv --like t.zarr -m lda --standardize -o rescaled.sclf",
    "fit X.npy --labels-file y.npy -m lda -o array.sclf",
    "fit lists.svm -m pegasos -o lists.sclf",
    "fit t.svm -m gaussian-nb -o svm.sclf",
]

# A command, and its remedies: "+" adds to it, "-" takes from it, and "=" gives other commands.
ADVICE = [
    # Cells
    ("convert word.csv --label y", "+--missing none", "+--categorical x", "+--text x", "+--drop x"),
    ("convert dates.csv --label y", "+--missing never", "+--categorical day", "+--drop day"),
    ("convert regions.csv --label y --group region", "+--missing ''"),
    ("convert nested.parquet --label y", "+--drop words"),
    ("convert ragged.parquet --label y", "+--drop v"),
    ("convert nested.jsonl --label y", "+--drop words"),
    ("convert gaps.jsonl --label y", "+--drop v"),
    ("convert either.csv --label y", "+--decimal .", "+--decimal ,", "+--categorical x"),
    ("convert marks.csv --label y", "+--decimal ,"),
    ("convert units.csv --label y", "+--categorical x", "+--text x", "+--drop x"),
    ("convert points.csv --label y", "+--decimal ,", "+--decimal ."),
    ("convert coded.csv --label y", "+--categorical x", "+--drop x", "+--numeric x"),
    ("convert regions.csv --label y", "+--missing ''", "+--missing NA"),
    # Labels
    ("convert total.csv --label y", "+--label-map all=all"),
    ("convert spaced.csv --label y", "+--label-separator ' '", "+--no-multilabel"),
    ("convert marked.csv --label y", "+--missing ''"),
    ("convert parts --label y", "+--skip-unlabelled"),
    ("convert blank.zip --label y", "+--skip-unlabelled"),
    ("convert some.jsonl --label y", "+--skip-unlabelled"),
    ("convert some.fasttext", "+--skip-unlabelled"),
    (
        "convert lists.jsonl --label y --no-multilabel",
        "=convert lists.jsonl --label y --multilabel",
    ),
    ("fit t.csv -m lda", "+--label y"),
    ("fit X.npy -m lda", "+--labels-file y.npy"),
    ("convert blank.csv --label y", "+--skip-unlabelled"),
    ("convert marked.csv --label y", "+--skip-unlabelled", "+--label-map NA=unknown"),
    ("evaluate lda.sclf blank.csv", "+--skip-unlabelled"),
    ("evaluate lda.sclf dotted.csv", "+--label-map yes.=yes"),
    ("evaluate codes.sclf named.csv", "+--label-map no=0 --label-map yes=1"),
    ("convert tags.csv --label y --multilabel", "+--label-separator '|'"),
    (
        "convert lists.parquet --label y --no-multilabel",
        "=convert lists.parquet --label y --multilabel",
    ),
    ("convert lists.svm --no-multilabel", "---no-multilabel"),
    ("convert some.svm", "+--multilabel", "+--skip-unlabelled"),
    ("fit lists.svm -m lda", "+--positive 1"),
    ("fit lists.svm --resume svm.sclf", "=fit lists.svm -m pegasos --positive 1"),
    # Syntax and formats
    ("convert latin.csv --label y", "+--encoding latin-1", "+--encoding cp1252"),
    ("convert wide.csv --label y", "+--encoding utf-16"),
    ("convert wide.svm", "+--encoding utf-16"),
    ("convert quote.csv --label y", "+--quote ''"),
    ("convert doubt.csv", "+--header", "+--no-header --categorical 1"),
    ("convert csv.svm", "+--format csv"),
    ("convert csv.parquet", "+--format csv"),
    ("convert csv.arrow", "+--format csv"),
    ("convert latin.jsonl --label y", "+--encoding latin-1"),
    ("convert titled.csv --label y", "+--skip-rows 40"),
    (
        "convert semicolons.csv --label y --delimiter ,",
        "=convert semicolons.csv --label y --delimiter /",
    ),
    ("convert kernel.svm", "+--zero-based"),
    ("convert narrow.svm broad.svm", "+--n-features 3"),
    ("convert csv.npy", "+--format csv"),
    ("convert csv.svm --label y", "+--format csv"),
    ("convert svm.csv --like svm.zarr", "+--format svmlight"),
    ("convert y.npy", "=convert X.npy --labels-file y.npy"),
    ("convert X.npy X.npy --labels-file y.npy", "+--labels-file y.npy"),
    ("convert names.vw", "+--hash-bits 18"),
    ("convert spaces.vw", "+--hash-bits 18"),
    ("convert names.vw --hash-bits 4 --n-features 9", "---n-features 9"),
    ("convert t.csv --ngrams 2 --char-ngrams 2,3", "---ngrams 2", "---char-ngrams 2,3"),
    ("convert t.csv --label y --drop y", "---drop y", "---label y"),
    # Earlier data
    ("convert both.zip", "=convert t.csv -o s.zarr; convert t.tsv -o s.zarr --append"),
    ("convert t.svm u.vw", "=convert t.svm -o s.zarr; convert u.vw -o s.zarr --append"),
    ("convert t.zarr t.csv", "=convert t.zarr -o s.zarr; convert t.csv -o s.zarr --append"),
    (
        "convert t.zarr other.zarr",
        "=convert other.csv --like t.zarr -o s.zarr; convert t.zarr s.zarr",
    ),
    (
        "evaluate lda.sclf other.zarr",
        "=convert other.csv --like lda.sclf -o s.zarr; evaluate lda.sclf s.zarr",
    ),
    (
        "merge lda.sclf other.sclf",
        "=fit other.csv --like lda.sclf -m lda -o m.sclf; merge lda.sclf m.sclf",
    ),
    ("merge scaled.sclf rescaled.sclf", "=fit other.csv --resume scaled.sclf"),
    ("convert t.csv --like t.zarr --categorical x", "---categorical x"),
    ("convert names.vw --like names.zarr --hash-bits 5", "---hash-bits 5"),
    ("fit t.zarr -m lda --drop x", "---drop x"),
    ("predict bare.sclf more.csv", "+--drop 1,2", "+--keep 1,2"),
    (
        "predict lda.sclf t.zarr --keep k",
        "=convert t.csv --like t.zarr --keep k -o s.zarr; predict lda.sclf s.zarr --keep k",
    ),
    # Models
    ("fit t.csv --label y -m lda --ordered", "+--holdout 0.3", "+--calibrate"),
    ("fit t.csv --label y -m lda --sublinear-tf", "+--tfidf"),
    ("fit t.csv --label y -m lda --checkpoint c", "---checkpoint c"),
    ("fit t.csv --resume lda.sclf --like t.zarr", "---like t.zarr"),
    ("fit t.csv --resume lda.sclf --model qda", "---model qda"),
    ("fit text.csv --label y -m additive", "+--drop note"),
    ("fit t.csv --label y -m additive --hash-bits 4", "---hash-bits 4"),
    ("fit three.csv --label y -m additive -p monotone={x:1}", "+--positive yes"),
    ("fit t.csv --label y -m lda --pca 9", "+--pca 2"),
    ("fit t.csv --label y -m lda --memory 500", "+--memory 500MB"),
    ("fit t.svm -m multinomial-nb --n-features 5000000 --memory 1MB", "+--memory 1GB"),
    (
        "predict centroid.sclf t.csv --proba",
        "=predict centroid.sclf t.csv --scores",
        "=fit t.zarr -m centroid --calibrate -o m.sclf; predict m.sclf t.csv --proba",
    ),
    (
        "predict three.sclf t.csv --threshold 0.3",
        "=predict three.sclf t.csv --loss-matrix 0,1,1/1,0,1/1,1,0",
    ),
    (
        "predict lists.sclf t.svm --loss-matrix 0,1,1/1,0,1/1,1,0",
        "=predict lists.sclf t.svm --threshold 0.3",
    ),
    # Streams
    ("learn one.csv --label y -m lda", "+--classes no,yes"),
    ("learn t.csv", "+--label y"),
    ("learn late.csv --label y", "+--classes no,yes"),
    (
        "learn later.csv --label y -m sgd-logistic",
        "+--classes maybe,no,yes",
        "+--label-map maybe=no",
        "+--skip-bad-lines",
    ),
    ("learn long.csv --label y", "+--skip-bad-lines"),
    ("learn t.csv --label y --half-life 10", "---half-life 10"),
    ("learn lists.svm --resume lists.sclf", "=fit lists.svm --resume lists.sclf"),
]


def completed(line):
    """With an output if it needs one, and with the semicolons of a matrix."""
    needs_output = not line.startswith(("evaluate", "predict")) and " -o " not in line
    return line.replace("/", ";") + " -o out" * needs_output


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("inputs"))
        for name, content in FILES.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        with zipfile.ZipFile("blank.zip", "w") as archive:
            archive.write("blank.csv")
        with zipfile.ZipFile("both.zip", "w") as archive:
            archive.write("t.csv"), archive.write("t.tsv")
        np.save("X", np.random.default_rng(0).random((8, 2)))
        np.save("y", np.arange(8) % 2)
        table = pd.DataFrame({"x": [1, 2], "y": [0, 1]})
        table.assign(words=[["a"], ["b"]]).to_parquet("nested.parquet")
        table.assign(v=[[1], [2, 3]]).to_parquet("ragged.parquet")
        table.assign(y=[["a", "b"], ["b"]]).to_parquet("lists.parquet")
        assert [line for line in MADE if run(shlex.split(line))] == []
    return folder


@pytest.mark.parametrize(("line", "remedy"), [(c, r) for c, *remedies in ADVICE for r in remedies])
def test_the_advice_works(inputs, sh, line, remedy):
    for path in inputs.iterdir():
        Path(path.name).symlink_to(path)
    advised = set(re.findall(r"--[a-z-]+", sh.refusal(completed(line))))
    how, words = remedy[0], remedy[1:]
    assert advised & set(words.split())
    for command in {"+": f"{line} {words}", "-": line.replace(words, ""), "=": words}[how].split(
        ";"
    ):
        sh(completed(command.strip()))
