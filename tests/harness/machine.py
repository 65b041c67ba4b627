"""A server under QEMU with UEFI: disks, network cards with no route out, a screen, a serial port and perhaps a TPM."""

import base64
import contextlib
import functools
import json
import secrets
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import pyte

from tests.harness.node import REPO
from tests.harness.wait import wait_for

OVMF = Path("/usr/share/OVMF")
GIB = 2**30
ESP_OFFSET = 2**20
PATIENCE = 600

# A unit that prints the journal on the fourth serial port whenever it reads a number of lines there. It needs no
# network, no settings and no other unit, so it answers on a machine whose boot or set-up is stuck.
JOURNAL_END = "end of the journal"
JOURNAL_SCRIPT = (
    "exec <>/dev/ttyS3 >&0 2>&0; while read -r lines; do "
    f"journalctl --boot --lines=$$lines | cat; systemctl list-jobs | cat; echo {JOURNAL_END}; done"
)
JOURNAL_CREDENTIALS = {
    "systemd.extra-unit.serial-journal.service": (
        f"[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=-sh -c '{JOURNAL_SCRIPT}'\n"
    ),
    "systemd.unit-dropin.sysinit.target": "[Unit]\nWants=serial-journal.service\n",
}


@functools.cache
def emulator():
    return Path(subprocess.check_output(REPO / "scripts/layers/emulator", text=True).strip()) / "qemu-system-x86_64"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def connect(path):
    def attempt():
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(str(path)) == 0:
            return connection
        return connection.close()

    return wait_for(attempt, f"QEMU to open {path.name}")


def drive(serial):
    """Zeros stay holes in the file, since a mirror copies whole partitions that are mostly empty."""
    return f"if=none,id={serial},format=raw,cache=unsafe,discard=unmap,detect-zeroes=unmap,file={serial}.raw"


class Console:
    """The serial port, as a terminal of 80 by 24 shows it."""

    def __init__(self, path):
        self._socket = connect(path)
        self._screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self._screen)
        self._lock = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self._socket, contextlib.suppress(OSError):
            while data := self._socket.recv(65536):
                # The firmware sends sequences that pyte has no arguments for.
                with self._lock, contextlib.suppress(TypeError):
                    self._stream.feed(data)

    @property
    def screen(self):
        with self._lock:
            return "\n".join(self._screen.display)

    @property
    def text(self):
        """The screen's words, without frames and line breaks."""
        return " ".join("".join(c if c.isascii() else " " for c in self.screen).split())

    def expect(self, *phrases, timeout=PATIENCE):
        return wait_for(
            lambda: self.text,
            f"{phrases} on the console",
            until=lambda text: all(phrase in text for phrase in phrases),
            timeout=timeout,
            interval=0.3,
        )

    def type(self, keys):
        for key in keys:
            self._socket.sendall(key.encode())
            time.sleep(0.01)


class Machine:
    web_url = "http://10.0.2.100"  # Where it finds web_root.

    def __init__(
        self, directory, *, tpm=False, secure_boot=False, virtualization=True, memory="4G", system_on_scsi=False
    ):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.tpm, self.secure_boot, self.virtualization, self.memory = tpm, secure_boot, virtualization, memory
        self.mac = "52:54:00:" + secrets.token_bytes(3).hex(":")
        self.system_on_scsi = system_on_scsi
        self.disks = ["system"] if system_on_scsi else []  # Serial numbers of the SCSI disks, which can be pulled.
        self.credentials = {}
        self.kernel_arguments = ""
        self.extra_arguments = []
        self.web_root = None
        self.forwards = {}
        self.console = None
        self._processes = []
        self._monitor = None
        self.forget_boot_order()
        for port in (443, 22):
            self.forward(port)

    def discard(self):
        self.cut_power()
        shutil.rmtree(self.directory)

    @property
    def is_on(self):
        return bool(self._processes)

    def forget_boot_order(self):
        shutil.copy(OVMF / "OVMF_VARS_4M.fd", self.directory / "vars.fd")

    def disk(self, serial="system"):
        return self.directory / f"{serial}.raw"

    def add_blank(self, serial, gib):
        with self.disk(serial).open("wb") as disk:
            disk.truncate(gib * GIB)
        if serial != "system":
            self.disks.append(serial)

    def flash(self, image, gib=32):
        subprocess.run(["zstd", "-qdf", "--sparse", image, "-o", self.disk()], check=True)
        with self.disk().open("r+b") as disk:
            disk.truncate(gib * GIB)

    def esp(self, tool, *arguments, **options):
        """Runs one of the mtools on the ESP, whose root is ::/."""
        return subprocess.run([tool, "-i", f"{self.disk()}@@{ESP_OFFSET}", *arguments], capture_output=True, **options)

    def put_on_esp(self, name, data):
        self.esp("mcopy", "-o", "-", f"::/{name}", input=data, check=True)

    def forward(self, port, address="10.0.2.15"):
        """The loopback port that leads to a port of the machine."""
        if (address, port) not in self.forwards:
            self.forwards[address, port] = free_port()
            if self._monitor:
                rule = f"tcp:127.0.0.1:{self.forwards[address, port]}-{address}:{port}"
                assert self.command("human-monitor-command", **{"command-line": f"hostfwd_add net {rule}"}) == ""
        return self.forwards[address, port]

    def _smbios(self):
        strings = [
            f"io.systemd.credential.binary:{name}={base64.b64encode(value.encode()).decode()}"
            for name, value in (JOURNAL_CREDENTIALS | self.credentials).items()
        ]
        if self.kernel_arguments:
            strings.append(f"io.systemd.stub.kernel-cmdline-extra={self.kernel_arguments}")
        return [word for string in strings for word in ("-smbios", "type=11,value=" + string.replace(",", ",,"))]

    def _arguments(self, network):
        forwards = "".join(f",hostfwd=tcp:127.0.0.1:{own}-{to}:{port}" for (to, port), own in self.forwards.items())
        if self.web_root:
            server = Path(__file__).with_name("serve_once.py")
            forwards += f",guestfwd=tcp:10.0.2.100:80-cmd:python3 {server} {self.web_root}"
        code = OVMF / ("OVMF_CODE_4M.secboot.fd" if self.secure_boot else "OVMF_CODE_4M.fd")
        arguments = f"""
            -machine q35,sata=off,smm={"on" if self.secure_boot else "off"} -accel tcg -smp 2 -m {self.memory}
            -cpu EPYC,{"+svm,+npt" if self.virtualization else "-svm"} -nodefaults -display none -device VGA
            -drive if=pflash,format=raw,readonly=on,file={code} -drive if=pflash,format=raw,file=vars.fd
            -chardev socket,id=serial,path=serial,server=on,wait=on,logfile=serial.log,logappend=on
            -serial chardev:serial -qmp unix:monitor,server=on,wait=off
            -chardev socket,id=journal,path=journal,server=on,wait=off -device isa-serial,chardev=journal,index=3
        """.split()
        if not self.system_on_scsi:
            arguments += ["-drive", drive("system"), "-device", "nvme,drive=system,serial=system"]
        arguments += ["-device", "virtio-rng-pci", "-device", "virtio-scsi-pci"]
        card = f"virtio-net-pci,netdev=net,mac={self.mac},romfile="
        arguments += network or ["-netdev", f"user,id=net,restrict=on{forwards}", "-device", card]
        for serial in self.disks:
            arguments += ["-drive", drive(serial)]
            arguments += ["-device", f"scsi-hd,drive={serial},id={serial}-disk,serial={serial}"]
        if self.tpm:
            arguments += ["-chardev", "socket,id=tpm,path=tpm.socket", "-tpmdev", "emulator,id=tpm,chardev=tpm"]
            arguments += ["-device", "tpm-tis,tpmdev=tpm"]
        return arguments + self._smbios() + self.extra_arguments

    def _spawn(self, *command):
        with (self.directory / "errors.log").open("ab") as log:
            self._processes.append(
                subprocess.Popen(command, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            )

    def power_on(self, network=None):
        if self.tpm:
            (self.directory / "tpm").mkdir(exist_ok=True)
            (self.directory / "tpm.socket").unlink(missing_ok=True)
            self._spawn("swtpm", "socket", "--tpm2", "--tpmstate", "dir=tpm", "--ctrl", "type=unixio,path=tpm.socket")
            wait_for((self.directory / "tpm.socket").exists, "swtpm")
        self._spawn(emulator(), *self._arguments(network))
        self.console = Console(self.directory / "serial")
        with connect(self.directory / "monitor") as monitor:
            self._monitor = monitor.makefile("rw")
        self._monitor.readline()
        self.command("qmp_capabilities")

    def cut_power(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        self._processes = []
        if self._monitor:
            with contextlib.suppress(OSError):
                self._monitor.close()
        self._monitor = None

    def wait_off(self):
        self._processes[-1].wait(PATIENCE)
        self.cut_power()

    def command(self, name, /, **arguments):
        print(json.dumps({"execute": name, "arguments": arguments}), file=self._monitor, flush=True)
        while "event" in (reply := json.loads(self._monitor.readline())):
            pass
        assert "return" in reply, reply
        return reply["return"]

    def serial_journal(self, lines):
        """The end of this boot's journal and systemd's waiting jobs, or as much of them as comes in a minute."""
        printed, deadline = b"", time.monotonic() + 60
        with socket.socket(socket.AF_UNIX) as port, contextlib.suppress(OSError):
            port.connect(str(self.directory / "journal"))
            port.sendall(f"{lines}\n".encode())
            while JOURNAL_END.encode() not in printed and (left := deadline - time.monotonic()) > 0:
                port.settimeout(left)
                if not (data := port.recv(65536)):
                    break
                printed += data
        return printed.decode(errors="replace").replace("\r", "")

    def screenshot(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.command("screendump", filename=str(path), format="png")

    def pull_disk(self, serial):
        self.command("device_del", id=f"{serial}-disk")
        self.disks.remove(serial)

    def plug_blank(self, serial, gib):
        self.add_blank(serial, gib)
        file = {"driver": "file", "filename": str(self.disk(serial)), "cache": {"no-flush": True}, "discard": "unmap"}
        options = {"node-name": serial, "discard": "unmap", "detect-zeroes": "unmap"}
        self.command("blockdev-add", driver="raw", file=file, **options)
        self.command("device_add", driver="scsi-hd", drive=serial, id=f"{serial}-disk", serial=serial)
