from contextlib import closing

import pytest

from tests.controller.rig import Rig


@pytest.fixture
def rig(control_plane, tmp_path):
    with closing(Rig(control_plane, tmp_path)) as made:
        yield made
    made.check()
