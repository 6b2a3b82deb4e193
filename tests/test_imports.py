"""No circle of imports, with those inside functions. Those only for type checkers never run."""

import graphlib

import grimp


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("stream_clf", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "stream_clf.features.encoding.recipe" in imports["stream_clf.features.encoding.stored"]
    graphlib.TopologicalSorter(imports).prepare()  # its error lists the circle
