import numpy as np
import pytest

import sp_strategy as sp
from sp_strategy.experiment.joint_table import load_joint_table


@pytest.mark.parametrize(
    "text",
    [
        "0.3,0.2\n0.1,0.4\n",
        "low,high\n0.3,0.2\n\n0.1,0.4\n",
        "down,0.3,0.2\nup,0.1,0.4\n",
        "Down\t30%\t20%\nUp\t10%\t40%\n",
        "My table;;\nAction;low;high\nUP;0,1;0,4\nDOWN;0,3;0,2\n;;\n",
        "low,action,high,remark,Total\n0.3,down,0.2,ok,0.5\n0.1,up,0.4,ok,0.5\n0.4,Total,0.6,,1\n",
        ",low,high\n0,0.3,0.2\n1,0.1,0.4\n",
        "action,1,2\n1,0.1,0.4\n0,0.3,0.2\n",
    ],
)
def test_layouts(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    np.testing.assert_allclose(load_joint_table(tmp_path / "table.csv"), [[0.3, 0.2], [0.1, 0.4]])


def test_a_bad_cell_is_named(tmp_path):
    (tmp_path / "table.csv").write_text("action,low,high\ndown,0.3,0.2\nup,0.1,\n")
    with pytest.raises(sp.InputError, match="row 3, column 'high'"):
        load_joint_table(tmp_path / "table.csv")


@pytest.mark.parametrize("rows", [("-1,0.4,0.1", "1,0.2,0.3"), ("+1,0.2,0.3", "-1,0.4,0.1")])
def test_signed_actions_put_down_first(write_file, rows):
    table = load_joint_table(write_file("\n".join(["action,a,b", *rows])))
    assert table.tolist() == [[0.4, 0.1], [0.2, 0.3]]
