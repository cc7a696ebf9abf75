"""The command on a console whose encoding is cp1252, as redirected output has on Windows."""

import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from ctsieve.cli.main import COMMANDS, app
from tests.batch import builders


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_escapes(command):
    result = CliRunner(charset="cp1252").invoke(app, [command, "--help"], catch_exceptions=False)
    assert f"{command} [OPTIONS]" in result.output


def test_letters_that_the_console_lacks_are_escaped_there_and_kept_in_files(tmp_path):
    def ctsieve(*words):
        command = [sys.executable, "-m", "ctsieve", *words]
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)

    builders.write_chest(tmp_path / "é李.nii")
    model = builders.write_model(tmp_path / "model")
    for words in (
        ("detect", "é李.nii", "-o", "run", "--model", model),
        ("export", "run", "--to", "slicer", "-o", "points"),
    ):
        done = ctsieve(*words)
        assert done.returncode == 0, done.stderr
        assert "é\\u674e" in done.stdout.decode("cp1252")
    assert "é李" in (tmp_path / "run/findings.csv").read_text(encoding="utf-8")
    refused = ctsieve("export", "李", "--to", "slicer", "-o", "points")
    assert refused.stderr.startswith(b"error: \\u674e: not a run")
