import gzip
import json

from aspect_jax.studies.trace_scopes import Category, annotate_trace

HLO_TEXT = """HloModule step

%fused (p: f32[4]) -> f32[4] {
  %p = f32[4]{0} parameter(0)
  %slice.1 = f32[4]{0} slice(%p), metadata={op_name="jit(f)/transpose(jvp(levels))/slice"}
  %tanh.1 = f32[4]{0} tanh(%slice.1), metadata={op_name="jit(f)/transpose(jvp(levels))/jvp(gates)/tanh"}
  ROOT %mul.1 = f32[4]{0} multiply(%p, %tanh.1), metadata={op_name="jit(f)/transpose(jvp(levels))/gates/mul"}
}

ENTRY %main (x: f32[4]) -> f32[4] {
  %while.1 = (s32[], f32[4]{0}) while(%x), body=%body, metadata={op_name="jit(f)/jvp(levels)/while"}
  %custom-call.2 = f32[4]{0} custom-call(%x), metadata={op_name="jit(f)/jvp(levels)/products/dot_general"}
  %copy.3 = f32[4]{0} copy(%x)
  ROOT %loop_fusion.4 = f32[4]{0} fusion(%x), kind=kLoop, calls=%fused
}
"""


def test_accelerator_trace_counts_kernels_but_not_their_launches(tmp_path):
    durations = {"while.1": 100, "custom-call.2": 5, "copy.3": 2, "loop_fusion.4": 7}
    events = [
        {"pid": process_id, "name": "process_name", "args": {"name": name}}
        for process_id, name in enumerate(["/host:CPU", "/device:GPU:0"])
    ]
    events += [
        {"pid": process_id, "name": "kernel", "dur": duration, "args": {"hlo_op": name}}
        for process_id in (0, 1)
        for name, duration in durations.items()
    ]
    (path := tmp_path / "trace.json.gz").write_bytes(
        gzip.compress(json.dumps({"traceEvents": events}).encode())
    )
    assert annotate_trace(path, HLO_TEXT) == {
        Category("levels", "products", "forward"): 5,
        Category("other"): 2,
        Category("levels", "gates", "backward"): 7,
    }
    assert (
        json.loads(gzip.decompress(path.read_bytes()))["traceEvents"][-1]["name"]
        == "levels/gates/backward/kernel"
    )
