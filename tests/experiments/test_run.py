import gzip
import json
import signal
import socket
import time
from pathlib import Path

import numpy as np
import pytest

from aspect_jax.engine.backend import is_accelerator
from aspect_jax.inference.storage import load_model

requires_cpu = pytest.mark.skipif(is_accelerator(), reason="The expected values are computed on the CPU.")


def wait_for_success(process):
    stdout, stderr = process.communicate(timeout=200)
    assert process.returncode == 0, stderr
    return stdout


def read_metrics(workdir):
    return json.loads((workdir / "metrics.json").read_text())


def read_losses(workdir):
    return [epoch["loss"] for epoch in read_metrics(workdir)["epochs"]]


def test_run_trains_on_sample_in_new_workdir(run_script, tmp_path):
    result = run_script("run.py", "--config=configs/tree_lstm.py")
    assert "model-written" in result.stderr
    (metrics,) = map(read_metrics, tmp_path.glob("runs/*"))
    assert metrics["task"] == "pair"
    assert metrics["test"]["accuracy"] > 15  # There are 25 classes.
    assert metrics["test"]["aspect"]["weighted_f1"] > 50


@requires_cpu
def test_run_resumes_exactly_after_kill_and_interrupt(run_script, start_script, tmp_path):
    # The default config shares its compiled code with the other tests.
    run_script("run.py", "--workdir=expected")
    for signal_number, exit_code in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)):
        process = start_script("run.py", "--workdir=resumed")
        for _ in range(2):
            next(line for line in process.stderr if line.startswith("Epoch"))
        time.sleep(0.003)  # Signals it while it writes the checkpoint.
        process.send_signal(signal_number)
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == exit_code
    assert "Resuming after epoch" in run_script("run.py", "--workdir=resumed").stderr
    resumed, expected = tmp_path / "resumed", tmp_path / "expected"
    assert read_losses(resumed) == read_losses(expected)
    for name in ("model.safetensors", "config.json"):
        assert (resumed / name).read_bytes() == (expected / name).read_bytes()


def test_run_profile_labels_operations_with_scopes(run_script, tmp_path):
    assert "ui.perfetto.dev" in run_script("run.py", "--profile", "--workdir=run").stdout
    (trace,) = tmp_path.rglob("perfetto_trace.json.gz")
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    scopes = {event.get("name", "").partition("/")[0] for event in events}
    assert scopes >= {"leaves", "levels", "head", "optimiser"}
    assert {tuple(event.get("name", "").split("/")[:3]) for event in events} >= {
        ("levels", part, direction)
        for part in ("products", "gates", "scheduling")
        for direction in ("forward", "backward")
    }


@pytest.mark.usefixtures("unoptimized_subprocesses")
def test_run_trains_with_x64_enabled(start_script, tmp_path):
    wait_for_success(start_script("run.py", "--config.train.epochs=3", "--workdir=run", JAX_ENABLE_X64="1"))
    first_loss, _, last_loss = read_losses(tmp_path / "run")
    assert last_loss < 0.9 * first_loss
    assert load_model(tmp_path / "run").weights["embedding_table"].dtype == np.float32


@requires_cpu
@pytest.mark.parametrize("mode", ["devices", "processes"])
@pytest.mark.usefixtures("unoptimized_subprocesses")
def test_run_data_parallel_matches_one_device(run_script, start_script, tmp_path, reviews, mode):
    flags = [
        "--config=configs/tensor_tree_lstm.py",
        f"--config.data.path={reviews}",
        "--config.model.embed_dim=4",
        "--config.model.hidden_dim=4",
        "--config.train.epochs=2",
        "--config.train.batch_size=25",
        "--config.train.adversarial=0.01",
        "--config.train.initial_accumulator=1e-3",
    ]
    if mode == "devices":
        processes = [start_script("run.py", *flags, "--workdir=process0", JAX_NUM_CPU_DEVICES="3")]
    else:
        with socket.create_server(("127.0.0.1", 0)) as server:
            host_flags = [f"--coordinator=127.0.0.1:{server.getsockname()[1]}", "--processes=2"]
        processes = [
            start_script("run.py", *flags, *host_flags, f"--process_id={index}", f"--workdir=process{index}")
            for index in range(2)
        ]
    run_script("run.py", *flags, "--workdir=expected")
    for process in processes:
        wait_for_success(process)
    actual, expected = tmp_path / "process0", tmp_path / "expected"
    assert not (tmp_path / "process1").exists()
    np.testing.assert_allclose(read_losses(actual), read_losses(expected), rtol=1e-4)
    tables = [load_model(workdir).weights["embedding_table"] for workdir in (actual, expected)]
    np.testing.assert_allclose(*tables, atol=1e-4)
    assert read_metrics(actual)["test"] == pytest.approx(read_metrics(expected)["test"])


@requires_cpu
@pytest.mark.usefixtures("unoptimized_subprocesses")
def test_prediction_on_two_devices_matches_one_device(start_script, tmp_path):
    texts = ["great soup " * (index % 7) + "awful host " * (index % 5) + "." for index in range(6000)]
    (tmp_path / "texts.json").write_text(json.dumps(texts))
    (tmp_path / "predict.py").write_text(
        "import json, sys\n"
        "from aspect_jax.inference.storage import load_model\n"
        "print(load_model(sys.argv[1]).predict_probabilities(json.load(open('texts.json'))).mention.tolist())"
    )
    model_directory = Path(__file__).parents[1] / "inference" / "format_1" / "run"
    process = start_script(tmp_path / "predict.py", model_directory, JAX_NUM_CPU_DEVICES="2")
    expected = load_model(model_directory).predict_probabilities(texts).mention
    np.testing.assert_allclose(json.loads(wait_for_success(process)), expected, atol=1e-6)


@requires_cpu
@pytest.mark.usefixtures("unoptimized_subprocesses")
def test_transformer_on_two_devices_matches_one_device(start_script, transformer_directory):
    script = Path(__file__).with_name("contextual_devices.py")
    wait_for_success(start_script(script, transformer_directory, JAX_NUM_CPU_DEVICES="2"))
