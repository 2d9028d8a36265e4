"""The benchmark's networks as files. Each is exported once, since that needs PyTorch and minutes."""

import json
import sys

from chips import DRIVERS, ROOT

FOLDER = DRIVERS / "networks"


def workloads():
    sys.path.append(str(ROOT / "bench"))
    from workloads import WORKLOADS

    return WORKLOADS


def network_file(name):
    """Its path, and its inputs' shapes for each batch that the benchmark times."""
    path, shapes = FOLDER / f"{name}.onnx", FOLDER / f"{name}.json"
    if not shapes.exists():
        print(f"exporting {name}", file=sys.stderr)
        workload = workloads()[name]
        FOLDER.mkdir(exist_ok=True)
        workload.export(workload.build(), path)
        by_batch = {
            batch: {port: values.shape for port, values in workload.inputs(batch).items()}
            for batch in (1, workload.batch)
        }
        shapes.write_text(json.dumps(by_batch))
    return path, {int(batch): each for batch, each in json.loads(shapes.read_text()).items()}
