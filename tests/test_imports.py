"""No module imports itself by way of others, even inside a function or under TYPE_CHECKING."""

from graphlib import TopologicalSorter

import grimp


def test_the_modules_have_no_import_circle():
    graph = grimp.build_graph("dgcloud", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "dgcloud.errors" in imports["dgcloud.suite.loading"]
    TopologicalSorter(imports).prepare()  # Raises CycleError, which lists the circle.
