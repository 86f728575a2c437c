import sys


def test_the_plugin_loads_neither_the_library_nor_temporal_at_start(request):
    assert request.config.pluginmanager.has_plugin("helikon_chaos")
    assert "temporalio" not in sys.modules
