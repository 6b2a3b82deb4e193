from stream_clf.kernels import compiler


def test_the_digest_follows_kernel_modules_in_any_package(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "_PACKAGE", tmp_path)
    (tmp_path / "other").mkdir()
    main = tmp_path / "main.py"
    main.write_text("from stream_clf.other.helpers import f\nfrom stream_clf.plain import g\n")

    def digest(helpers, plain):
        marked = f"from stream_clf.kernels.compiler import helper\n{helpers}"
        (tmp_path / "other/helpers.py").write_text(marked)
        (tmp_path / "plain.py").write_text(plain)
        compiler._source_digest.cache_clear()
        return compiler._source_digest(main)

    assert digest("f = 1", "g = 1") == digest("f = 1", "g = 2") != digest("f = 2", "g = 2")
