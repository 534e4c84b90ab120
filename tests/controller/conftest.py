from contextlib import closing

import pytest

pytest.register_assert_rewrite("tests.controller.rig")

from tests.controller.rig import Rig  # noqa: E402


@pytest.fixture
def rig(control_plane, tmp_path):
    with closing(Rig(control_plane, tmp_path)) as made:
        yield made
    made.check()
