import numpy as np

from raycmax.planner.keyed_rows import FrozenRows, KeyedRows


def write(table, keys, value):
    rows = table.edit(np.array(keys))
    table["value"][rows] = value


def test_a_frozen_table_is_shared_until_an_edit_and_outlasts_every_kind_of_edit():
    write(table := KeyedRows([("value", "f8")]), [1, 2], 1.0)
    frozen = FrozenRows(table)
    assert frozen.table is table
    write(table, range(2, 500), 2.0)
    later = FrozenRows(table)
    table.keep(table["key"] > 9)
    assert frozen.table.rows.tolist() == [(1, 1.0), (2, 1.0)]
    assert later.table["value"][later.table.find(np.array([1, 2, 499]))].tolist() == [1, 2, 2]
