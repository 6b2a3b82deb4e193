"""Real engines. Each exports a model, runs it on a frame, and returns the columns of the answer."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time

import numpy as np
import pandas as pd
import pytest

import stream_clf as sc

TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}


@pytest.fixture(scope="session")
def postgres():
    """A connection to a server that listens only on a Unix socket in its own folder."""
    import psycopg

    if shutil.which("pg_ctl") is None:
        pytest.skip("put PostgreSQL's `pg_ctl` on the PATH, as .ci/run does")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:  # that user cannot reach pytest's folders

        def control(*arguments):
            command = ["pg_ctl", "-s", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, timeout=120)

        if user:
            shutil.chown(folder, user)
        control("init", "-o", "-U test -A trust -E UTF8 --no-locale --no-sync")
        settings = f"-k {folder} -c listen_addresses= -c fsync=off -c timezone=Asia/Tokyo"
        control("start", "-w", "-l", f"{folder}/log", "-o", settings)
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres", autocommit=True) as c:
                yield c
        finally:
            control("stop", "-m", "immediate")


@pytest.fixture(scope="session")
def mysql():
    """A cursor of a server that listens only on a Unix socket in its own folder."""
    import pymysql

    if shutil.which("mysqld") is None:
        pytest.skip("put MySQL's `mysqld` on the PATH, as .ci/run does")
    with tempfile.TemporaryDirectory() as folder:  # the path of a socket must be short
        command = ["mysqld", "--no-defaults", f"--datadir={folder}/data", "--skip-log-bin"]
        command += ["--user=root"] * (os.geteuid() == 0)
        command += [f"--log-error={folder}/log", "--performance-schema=OFF"]
        command += ["--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=OFF"]
        subprocess.run([*command, "--initialize-insecure"], check=True, timeout=120)
        command += [f"--socket={folder}/socket", "--skip-networking", "--mysqlx=OFF"]
        with subprocess.Popen([*command, "--default-time-zone=+09:00"]) as server:
            try:
                deadline = time.monotonic() + 120
                while not os.path.exists(f"{folder}/socket"):
                    assert server.poll() is None and time.monotonic() < deadline
                    time.sleep(0.05)
                with pymysql.connect(unix_socket=f"{folder}/socket", user="root") as connection:
                    cursor = connection.cursor()
                    cursor.execute("CREATE DATABASE test")
                    cursor.execute("USE test")
                    # InnoDB has too few columns for the wide tables.
                    cursor.execute("SET default_storage_engine = MyISAM")
                    yield cursor
            finally:
                server.kill()


class Database:
    tolerance = 1e-9

    def __init__(self, dialect, connection, folder):
        self.dialect, self.connection, self.path = dialect, connection, folder / "m.sql"

    def run(self, statement):
        cursor = self.connection.execute(statement)
        return self.connection if self.dialect == "mysql" else cursor

    def load(self, frame, table, **types):
        """The database converts each cell from its text. `types` are those of some columns."""
        is_mysql = self.dialect == "mysql"
        usual = TYPES | ({"M": "DATETIME(6)"} if is_mysql else {})

        def quoted(name):
            mark = "`" if is_mysql else '"'
            return mark + name.replace(mark, mark * 2) + mark

        def literal(value):
            if pd.isna(value) or isinstance(value, bool):
                return "NULL" if pd.isna(value) else str(value)
            text = str(value).replace("'", "''")
            return "'" + (text.replace("\\", "\\\\") if is_mysql else text) + "'"

        columns = (f"{quoted(n)} {types.get(n, usual[t.kind])}" for n, t in frame.dtypes.items())
        rows = (f"({', '.join(map(literal, row))})" for row in frame.astype(object).to_numpy())
        self.run(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.run(f"CREATE TABLE {quoted(table)} ({', '.join(columns)})")
        self.run(f"INSERT INTO {quoted(table)} VALUES {', '.join(rows)}")

    def answer(self):
        cursor = self.run(self.path.read_bytes().decode())
        return pd.DataFrame(list(cursor.fetchall()), columns=[c[0] for c in cursor.description])

    def __call__(self, model, X, **types):
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
        self.load(frame, "data", **types)
        sc.export(model, self.path, dialect=self.dialect)
        answer = self.answer()
        return answer["prediction"].tolist(), answer.iloc[:, 1:].to_numpy(float)


class Runtime:
    tolerance = 1e-5

    def __init__(self, folder):
        self.path = folder / "m.onnx"

    def __call__(self, model, X):
        import onnx
        import onnxruntime

        sc.export(model, self.path)
        onnx.checker.check_model(self.path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.path, options)
        feed = {"X": X}
        if isinstance(X, pd.DataFrame):
            feed = {i.name: self.column(X[i.name], i.type)[:, None] for i in session.get_inputs()}
        second = "probabilities" if hasattr(model, "predict_proba") else "scores"
        labels, numbers = session.run(["label", second], feed)
        return labels.tolist(), numbers

    @staticmethod
    def column(cells, kind):
        if kind == "tensor(string)":
            return np.array(["" if pd.isna(cell) else str(cell) for cell in cells], object)
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0).as_unit("s")).dt.total_seconds()
        return cells.to_numpy(float)


SERVERS = ["postgres", "mysql"]
DIALECTS = ["duckdb", "sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in SERVERS)]


@contextlib.contextmanager
def opened(request, folder):
    if request.param == "onnx":
        yield Runtime(folder)
    elif request.param in SERVERS:
        yield Database(request.param, request.getfixturevalue(request.param), folder)
    else:
        import duckdb

        connect = duckdb.connect if request.param == "duckdb" else sqlite3.connect
        with contextlib.closing(connect(":memory:")) as connection:
            yield Database(request.param, connection, folder)


@pytest.fixture(scope="module", params=DIALECTS)
def database(request, tmp_path_factory):
    with opened(request, tmp_path_factory.mktemp("export")) as engine:
        yield engine


@pytest.fixture(scope="module", params=[*DIALECTS, "onnx"])
def engine(request, tmp_path_factory):
    with opened(request, tmp_path_factory.mktemp("export")) as engine:
        yield engine
