from harness.analysis.kernels import KernelChange, KernelRow, changes, devices, rows, status
from harness.model.kernels import Registries, Registry

F32, BOTH = ("float32",), ("float32", "float64")
OLD = Registry(
    devices=("cpu", "gpu"),
    ops={"add": {"cpu": F32, "gpu": F32}, "gone": {"cpu": F32}, "sync_batch_norm": {"gpu": F32}},
)
NEW = Registry(devices=("cpu",), ops={"add": {"cpu": BOTH}, "untyped": {"cpu": ()}})
REGISTRIES = Registries(releases={"2.10.0": NEW, "2.9.0": OLD})


def test_a_device_that_was_not_built_is_not_called_unsupported():
    assert status(OLD, "sync_batch_norm", "gpu") == "supported"
    assert status(OLD, "sync_batch_norm", "cpu") == "no kernel"
    assert status(NEW, "sync_batch_norm", "gpu") == "not in this build"
    assert status(NEW, "untyped", "cpu") == "supported"


def test_rows_run_oldest_first_and_take_one_op():
    assert rows(REGISTRIES, "add") == [
        KernelRow("2.9.0", "add", "cpu", F32),
        KernelRow("2.9.0", "add", "gpu", F32),
        KernelRow("2.10.0", "add", "cpu", BOTH),
    ]
    assert len(rows(REGISTRIES)) == 6
    assert rows(REGISTRIES, "nonesuch") == []
    assert devices(REGISTRIES) == ["cpu", "gpu"]


def test_changes_cover_only_the_devices_of_both_builds():
    assert changes(REGISTRIES) == [
        KernelChange("2.9.0", "2.10.0", "add", "cpu", "dtypes", ("float64",), ()),
        KernelChange("2.9.0", "2.10.0", "gone", "cpu", "dropped", (), F32),
        KernelChange("2.9.0", "2.10.0", "untyped", "cpu", "added", (), ()),
    ]
    assert [change.op for change in changes(REGISTRIES, "gone")] == ["gone"]
