import json
from types import SimpleNamespace

import pytest

from signoff._host.dependencies import installs_a_copy


@pytest.mark.parametrize("project", ["calc", "truetype"])
@pytest.mark.parametrize("dir_info", [{}, {"editable": False}, {"editable": True}])
def test_only_an_editable_install_is_no_copy(tmp_path, project, dir_info):
    record = tmp_path / project / ".venv/lib/python3/site-packages/calc-1.dist-info/direct_url.json"
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"url": (tmp_path / project).as_uri(), "dir_info": dir_info}))
    assert installs_a_copy(SimpleNamespace(tree=tmp_path / project), "") != dir_info.get("editable", False)
