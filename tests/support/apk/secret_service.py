"""A real Secret Service: gnome-keyring on a private session bus, with its files in a temporary folder."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support import needs

# Runs inside the session, which lasts until its standard input closes.
_SESSION = """
printf 'only-for-tests' | gnome-keyring-daemon --foreground --unlock --components=secrets >/dev/null 2>&1 &
daemon=$!
for attempt in $(seq 600); do
    dbus-send --session --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets \\
        org.freedesktop.Secret.Service.ReadAlias string:default 2>/dev/null | grep -q /collection/ && break
    sleep 0.05
done
echo "$DBUS_SESSION_BUS_ADDRESS"
cat >/dev/null
kill $daemon
"""
# No service folders, so that the bus starts nothing by itself: no second daemon, and no unlock dialogue.
_BUS = """<busconfig>
  <type>session</type>
  <listen>unix:tmpdir={folder}</listen>
  <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"""
_LOCK = "import secretstorage; secretstorage.get_default_collection(secretstorage.dbus_init()).lock()"


@contextmanager
def secret_service():
    """Yields the variables that point a child process at an empty, unlocked keyring."""
    needs.programs("dbus-run-session", "dbus-send", "gnome-keyring-daemon")
    with tempfile.TemporaryDirectory(prefix="keyring-", ignore_cleanup_errors=True) as folder:
        Path(folder, "bus.conf").write_text(_BUS.format(folder=folder))
        private = {"PATH": os.environ["PATH"], "HOME": folder, "XDG_DATA_HOME": folder, "XDG_RUNTIME_DIR": folder}
        command = ["dbus-run-session", f"--config-file={folder}/bus.conf", "--", "sh", "-c", _SESSION]
        with subprocess.Popen(
            command, env=private, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as session:
            address = session.stdout.readline().strip()
            assert address, "the session bus did not start"
            yield {
                "DBUS_SESSION_BUS_ADDRESS": address,
                "PYTHON_KEYRING_BACKEND": "keyring.backends.SecretService.Keyring",
            }


def lock(environ):
    subprocess.run([sys.executable, "-c", _LOCK], env=os.environ | environ, check=True)
