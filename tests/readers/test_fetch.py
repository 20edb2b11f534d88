import http.server
import threading
import time
import types
from pathlib import Path

import numpy as np
import pytest
from helpers import shared, walk, write_d4morl

from fairdice import load_dataset
from fairdice.readers.fetching import download, sources

NAME = "MO-Swimmer-v2/MO-Swimmer-v2_50000_expert_uniform.pkl"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers.get("Range")
        server.requests.append((self.path, wanted))
        if server.refusals:
            self.send_response(429)
            if after := server.refusals.pop(0):
                self.send_header("Retry-After", after)
            return self.end_headers()
        if self.path not in server.files:
            return self.send_error(404)
        content, tag = server.files[self.path], f'"{hash(server.files[self.path])}"'
        ranges = server.ranges and not content.startswith(b"<")
        start = int(wanted[6:-1]) if wanted and ranges and self.headers.get("If-Range", tag) == tag else 0
        self.send_response(206 if start else 200)
        self.send_header("Content-Type", "text/html" if content.startswith(b"<") else "application/octet-stream")
        self.send_header("Content-Length", str(len(content) - start))
        self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("ETag", tag)
        self.end_headers()
        self.wfile.write(content[start:][: server.most])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.most, server.ranges = (
            f"http://127.0.0.1:{server.server_port}",
            [],
            None,
            True,
        )
        server.files = {f"/{NAME}": content(0)}
        server.refusals = []
        for name, path in (("DRIVE_LISTING", "/list/{}"), ("DRIVE_FILE", "/file/{}"), ("POLICIES", "/policies")):
            monkeypatch.setattr(sources, name, server.url + path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def content(seed):
    write_d4morl("source.pkl", walk([50, 60], [True, True], seed, width=8))
    return Path("source.pkl").read_bytes()


@pytest.mark.parametrize(("ranges", "changed"), [(True, False), (True, True), (False, False)])
def test_a_broken_download_leaves_no_file_and_resumes(cli, server, ranges, changed):
    server.most, server.ranges = 1000, ranges
    assert "same command goes on" in cli(f"fetch --env_name MO-Swimmer-v2 --url {server.url}", status=2).err
    assert not Path("datasets", NAME).exists()
    server.most, server.files[f"/{NAME}"] = None, content(int(changed))
    cli(f"fetch --env_name MO-Swimmer-v2 --url {server.url}")
    assert server.requests[-1][1] == ("bytes=3000-" if ranges else "bytes=1000-")
    assert [path.read_bytes() for path in Path("datasets/MO-Swimmer-v2").iterdir()] == [server.files[f"/{NAME}"]]
    server.requests.clear()
    cli(f"fetch --env_name MO-Swimmer-v2 --url {server.url}")
    assert not server.requests


@pytest.mark.parametrize(
    ("served", "message"), [(b"<html>Quota exceeded", "web page"), (b"junk", "did not give the expected file")]
)
def test_a_wrong_answer_is_not_kept(cli, server, served, message):
    server.files[f"/{NAME}"] = served
    assert message in cli(f"fetch --env_name MO-Swimmer-v2 --url {server.url}", status=2).err
    assert not list(Path("datasets/MO-Swimmer-v2").iterdir())


def test_the_file_is_found_through_the_drive_listing(cli, server):
    link = '<div><a href="https://drive.google.com/{}" target="_blank"><div class="title">{}</div></a></div>'.format
    server.files = {
        f"/list/{sources.DRIVE_FOLDER}": link("drive/folders/sw-1", "MO-Swimmer-v2").encode(),
        "/list/sw-1": link("file/d/f_1/view?usp=drive_web", Path(NAME).name).encode(),
        "/file/f_1": content(0),
    }
    cli("fetch --env_name MO-Swimmer-v2")
    assert load_dataset(Path("datasets", NAME)).episodes == 2
    assert "not every combination is hosted" in cli("fetch --env_name MO-Swimmer-v2 --quality amateur", status=2).err


@pytest.mark.parametrize("robot", ["Swimmer-v2", "Hopper-v3"])
def test_policies_convert_without_pytorch_to_the_reference_arrays(cli, server, robot):
    for path in shared(f"pgmorl/original/{robot}/final").iterdir():
        server.files[f"/policies/{robot}/final/{path.name}"] = path.read_bytes()
    listing = f"/policies/{robot}/final/objs.txt"
    server.files[listing] = server.files[listing].split()[0]
    cli(f"fetch --env_name MO-{robot} --policies")
    ours, reference = np.load(f"datasets/pgmorl/MO-{robot}.npz"), np.load(shared(f"pgmorl/MO-{robot}.npz"))
    (row,) = np.flatnonzero(reference["source_index"] == 0)
    for key in ours:
        np.testing.assert_allclose(ours[key][0], reference[key][row], rtol=1e-6, err_msg=key)
    assert [path.name for path in Path("datasets/pgmorl").iterdir()] == [f"MO-{robot}.npz"]


def test_a_missing_dataset_says_how_to_get_it(cli):
    printed = cli("train --env_name MO-Ant-v2 --quality amateur", status=2).err
    assert "datasets/MO-Ant-v2/MO-Ant-v2_50000_amateur_uniform.pkl" in printed
    assert "fairdice fetch --env_name MO-Ant-v2 --quality amateur" in printed


@pytest.mark.parametrize(
    ("refusals", "waits", "status"),
    [
        (["7", "Thu, 01 Jan 1970 00:00:00 GMT", None], [7, 0, 4], 0),
        (["3600"], [], 2),
        (["1"] * 9, [1] * 5, 2),
    ],
    ids=["as long as it says", "too long", "too often"],
)
def test_a_busy_server_is_asked_again(cli, server, monkeypatch, refusals, waits, status):
    slept = []
    monkeypatch.setattr(download, "time", types.SimpleNamespace(sleep=slept.append, time=time.time))
    server.refusals = list(refusals)
    printed = cli(f"fetch --env_name MO-Swimmer-v2 --url {server.url}", status=status)
    assert slept == waits
    assert "too many requests" in printed.err if status else Path("datasets", NAME).read_bytes() == content(0)


def test_drives_confirmation_form_is_sent_also_when_resuming(cli, server):
    form = """<html><form id="search" action="/find"><input type="hidden" name="q" value="no"></form>
    <form id="download-form" action="/download" method="get"><input type="submit" value="Download anyway"/>
    <input type="hidden" name="id" value="f_1"><input type="hidden" name="uuid" value="a&amp;b"></form>"""
    server.files = {f"/{NAME}": form.encode(), "/download?id=f_1&uuid=a%26b": content(0)}
    server.most = 1000
    cli(f"fetch --env_name MO-Swimmer-v2 --url {server.url}", status=2)
    server.most = None
    cli(f"fetch --env_name MO-Swimmer-v2 --url {server.url}")
    assert server.requests[-1] == ("/download?id=f_1&uuid=a%26b", "bytes=3000-")
    assert Path("datasets", NAME).read_bytes() == content(0)
